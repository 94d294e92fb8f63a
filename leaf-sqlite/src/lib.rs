#![doc = include_str!("../README.md")]

mod audit;
mod catalog;
mod connection;
mod file;
mod handle;
mod store;

use std::sync::Arc;

use leaf_core::backend::{Address, Backend, Config, Location, StoreUrl, async_trait};
#[doc(no_inline)]
pub use leaf_core::*;
use leaf_driver::refuse_jdbc;
use leaf_sql::{Dialect, SqlStore};

use crate::connection::Sqlite;

/// Counters in a SQLite file, which several processes can share. Clones share their connections.
///
/// ```
/// # use leaf_sqlite::{Allocator, NewKey, SqliteStore};
/// # use leaf_testkit::servers::{Database, Server};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let server = Server::start(Database::Sqlite)?;
/// # let url = server.url();
/// # let key = leaf_testkit::fresh_key();
/// let allocator = Allocator::new(SqliteStore::connect(url).await?);
/// let orders = allocator.sequence_or_create(key, NewKey::default()).await?;
/// assert_eq!(orders.next_id().await?, 1);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct SqliteStore(Arc<SqlStore<Sqlite>>);

impl SqliteStore {
    /// The statement that makes the table which this URL names, for your own migrations. It
    /// connects to nothing.
    ///
    /// ```
    /// let sql = leaf_sqlite::SqliteStore::schema("sqlite://ids.db?leaf_table=ids")?;
    /// assert!(sql.starts_with("CREATE TABLE IF NOT EXISTS `ids`"));
    /// # Ok::<(), leaf_sqlite::Error>(())
    /// ```
    ///
    /// # Errors
    /// `InvalidInput` for a bad URL or option, or a layout other than `leaf_alloc`.
    pub fn schema(url: impl AsRef<str>) -> Result<String> {
        Sqlite::schema_for(&Self::builder(url).into_config()?)
    }
}

#[async_trait]
impl Backend for SqliteStore {
    const SCHEMES: &'static [&'static str] = &["sqlite"];
    const LAYOUTS: &'static [&'static str] = Sqlite::LAYOUTS;
    const OPTIONS: &'static [&'static str] = &["leaf_version_column"];

    fn read_url(url: &str) -> Result<StoreUrl> {
        refuse_jdbc(url)?;
        match url.trim().split_once(':') {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("sqlite") => {
                StoreUrl::of_file(scheme, rest.strip_prefix("//").unwrap_or(rest))
            }
            // Another store's URL may have a password, which a path would show.
            _ => StoreUrl::parse(url),
        }
    }

    fn locate(config: &Config) -> Result<Location> {
        // SQLite ignores the case of names, and calls the file's own schema `main`.
        let table = config.table().to_ascii_lowercase();
        let table = table.strip_prefix("main.").unwrap_or(&table);
        Ok(Location::new(vec![Address::Path(config.url().path().into())], &[table]))
    }

    async fn open(config: Config) -> Result<Self> {
        Ok(Self(Arc::new(SqlStore::open(Sqlite::new(&config)?, config).await?)))
    }
}

store_constructors!(SqliteStore);
forward_segment_store!([] SqliteStore, |self| self.0);
