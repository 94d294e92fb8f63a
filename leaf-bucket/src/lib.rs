#![doc = include_str!("../README.md")]

mod audit;
mod connection;
mod errors;
mod expiry;
mod names;
mod objects;
mod place;

use std::{fmt, sync::Arc};

use leaf_core::backend::{Backend, Config, Location, async_trait};
#[doc(no_inline)]
pub use leaf_core::*;
use leaf_driver::SwapStore;

use crate::{objects::Objects, place::Place};

/// Counters in the objects of a bucket. Clones share their connections.
///
/// ```
/// # use leaf_bucket::{Allocator, BucketStore, NewKey};
/// # use leaf_testkit::servers::{Database, Server};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let server = Server::start(Database::Bucket)?;
/// # let url = server.url();
/// # let key = leaf_testkit::fresh_key();
/// let allocator = Allocator::new(BucketStore::connect(url).await?);
/// let orders = allocator.sequence_or_create(key, NewKey::default()).await?;
/// assert_eq!(orders.next_id().await?, 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct BucketStore(Arc<SwapStore<Objects>>);

#[async_trait]
impl Backend for BucketStore {
    const SCHEMES: &'static [&'static str] = &["s3", "s3+https", "s3+http", "gs", "az"];
    const OPTIONS: &'static [&'static str] = &["leaf_password_file", "leaf_region", "leaf_tls_ca"];

    fn locate(config: &Config) -> Result<Location> {
        Ok(Place::of(config)?.location())
    }

    async fn open(config: Config) -> Result<Self> {
        let objects = Objects::new(config.clone())?;
        Ok(Self(Arc::new(SwapStore::new(objects, config))))
    }
}

impl fmt::Debug for BucketStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BucketStore").field(self.0.config().url()).finish()
    }
}

store_constructors!(BucketStore);
forward_segment_store!([] BucketStore, |self| self.0);
