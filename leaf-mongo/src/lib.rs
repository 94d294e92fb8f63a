#![doc = include_str!("../README.md")]

mod audit;
mod catalog;
mod connection;
mod errors;
mod locks;
mod neighbours;
mod pool;
mod shape;
mod store;
mod uncancellable;
mod write;

use std::{fmt, sync::Arc};

use leaf_core::backend::{Backend, Config, Location, async_trait};
#[doc(no_inline)]
pub use leaf_core::*;

use crate::store::Store;

/// Counters in a MongoDB collection. Clones share their connections.
///
/// ```
/// # use leaf_mongo::{Allocator, NewKey, MongoStore};
/// # use leaf_testkit::servers::{Database, Server};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let server = Server::start(Database::Mongo)?;
/// # let url = server.url();
/// # let key = leaf_testkit::fresh_key();
/// let allocator = Allocator::new(MongoStore::connect(url).await?);
/// let orders = allocator.sequence_or_create(key, NewKey::default()).await?;
/// assert_eq!(orders.next_id().await?, 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct MongoStore(Arc<Store>);

#[async_trait]
impl Backend for MongoStore {
    const SCHEMES: &'static [&'static str] = &["mongodb", "mongodb+srv"];
    const LAYOUTS: &'static [&'static str] = neighbours::LAYOUTS;
    const OPTIONS: &'static [&'static str] = &["leaf_password_file", "leaf_version_column"];

    fn locate(config: &Config) -> Result<Location> {
        const DEFAULT_PORT: u16 = 27017;
        Ok(Location::of(config, DEFAULT_PORT))
    }

    async fn open(config: Config) -> Result<Self> {
        leaf_driver::check_version_column(&config)?;
        Ok(Self(Arc::new(Store::new(config).await?)))
    }
}

impl fmt::Debug for MongoStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MongoStore").field(self.0.config().url()).finish()
    }
}

store_constructors!(MongoStore);
forward_segment_store!([] MongoStore, |self| self.0);
