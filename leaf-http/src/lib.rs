#![doc = include_str!("../README.md")]

mod connection;
mod store;
mod tls;
#[doc(hidden)]
pub mod wire;

use std::{fmt, sync::Arc};

use leaf_core::backend::{Backend, Config, async_trait};
#[doc(no_inline)]
pub use leaf_core::*;

use crate::store::Store;

/// Counters behind a Leaf service. Clones share their connections.
#[derive(Clone)]
pub struct HttpStore(Arc<Store>);

#[async_trait]
impl Backend for HttpStore {
    const SCHEMES: &'static [&'static str] = &["leaf", "leafs"];
    const OPTIONS: &'static [&'static str] =
        &["leaf_password_file", "leaf_tls_ca", "leaf_tls_cert", "leaf_tls_key"];

    async fn open(config: Config) -> Result<Self> {
        Ok(Self(Arc::new(Store::new(config)?)))
    }
}

impl fmt::Debug for HttpStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpStore").field(self.0.config().url()).finish()
    }
}

store_constructors!(HttpStore);
forward_segment_store!([] HttpStore, |self| self.0);
