#![doc = include_str!("../README.md")]

mod audit;
mod catalog;
mod connection;
mod file;
mod handle;
mod store;

use std::sync::Arc;

use leaf_core::backend::{Backend, Config, async_trait};
#[doc(no_inline)]
pub use leaf_core::*;
use leaf_sql::{Dialect, SqlStore};

use crate::connection::Sqlite;

/// Counters in a SQLite file, which several processes can share. Clones share their connections.
#[derive(Clone, Debug)]
pub struct SqliteStore(Arc<SqlStore<Sqlite>>);

#[async_trait]
impl Backend for SqliteStore {
    const SCHEMES: &'static [&'static str] = &["sqlite"];
    const LAYOUTS: &'static [&'static str] = Sqlite::LAYOUTS;
    const OPTIONS: &'static [&'static str] = &["leaf_version_column"];

    async fn open(config: Config) -> Result<Self> {
        Ok(Self(Arc::new(SqlStore::open(Sqlite::new(&config)?, config).await?)))
    }
}

store_constructors!(SqliteStore);
forward_segment_store!([] SqliteStore, |self| self.0);
