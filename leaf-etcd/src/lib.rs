#![doc = include_str!("../README.md")]

mod audit;
mod connection;
mod errors;
mod values;

use std::{fmt, sync::Arc};

use leaf_core::backend::{Backend, Config, Location, async_trait};
#[doc(no_inline)]
pub use leaf_core::*;
use leaf_driver::SwapStore;

use crate::values::Values;

/// Counters in etcd keys. Clones share their connections.
///
/// ```
/// # use leaf_etcd::{Allocator, NewKey, EtcdStore};
/// # use leaf_testkit::servers::{Database, Server};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let server = Server::start(Database::Etcd)?;
/// # let url = server.url();
/// # let key = leaf_testkit::fresh_key();
/// let allocator = Allocator::new(EtcdStore::connect(url).await?);
/// let orders = allocator.sequence_or_create(key, NewKey::default()).await?;
/// assert_eq!(orders.next_id().await?, 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct EtcdStore(Arc<SwapStore<Values>>);

#[async_trait]
impl Backend for EtcdStore {
    const SCHEMES: &'static [&'static str] = &["etcd", "etcds"];
    const OPTIONS: &'static [&'static str] =
        &["leaf_password_file", "leaf_tls_ca", "leaf_tls_cert", "leaf_tls_key"];

    fn locate(config: &Config) -> Result<Location> {
        Ok(Location::of(config, <connection::Etcd as leaf_driver::Connector>::DEFAULT_PORT))
    }

    async fn open(config: Config) -> Result<Self> {
        Ok(Self(Arc::new(SwapStore::new(Values::new(config.clone())?, config))))
    }
}

impl fmt::Debug for EtcdStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EtcdStore").field(self.0.config().url()).finish()
    }
}

store_constructors!(EtcdStore);
forward_segment_store!([] EtcdStore, |self| self.0);
