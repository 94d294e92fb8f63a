#![doc = include_str!("../README.md")]

use std::sync::Arc;

use leaf_core::backend::{SegmentStore, StoreUrl};
#[doc(no_inline)]
pub use leaf_core::*;

/// Connects to the store that a URL's scheme names, and audits it. Cancelling changes nothing.
///
/// ```
/// # use leaf_any::{Allocator, NewKey};
/// # use leaf_testkit::servers::{Database, Server};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let server = Server::start(Database::Sqlite)?;
/// # let url = server.url();
/// let allocator = Allocator::new(leaf_any::connect(url).await?);
/// assert_eq!(allocator.sequence_or_create("orders", NewKey::default()).await?.next_id().await?, 1);
/// # Ok(()) }
/// ```
///
/// # Errors
/// `InvalidInput` for a bad URL, an unknown scheme, or a backend whose feature is off. Otherwise
/// as that backend's own `connect`.
pub async fn connect(url: impl AsRef<str>) -> Result<Arc<dyn SegmentStore>> {
    let url = url.as_ref();
    match feature_for(url)? {
        #[cfg(feature = "sqlite")]
        "sqlite" => Ok(Arc::new(leaf_sqlite::SqliteStore::connect(url).await?)),
        #[cfg(feature = "mysql")]
        "mysql" => Ok(Arc::new(leaf_mysql::MySqlStore::connect(url).await?)),
        #[cfg(feature = "postgres")]
        "postgres" => Ok(Arc::new(leaf_postgres::PostgresStore::connect(url).await?)),
        #[cfg(feature = "mongo")]
        "mongo" => Ok(Arc::new(leaf_mongo::MongoStore::connect(url).await?)),
        #[cfg(feature = "redis")]
        "redis" => Ok(Arc::new(leaf_redis::RedisStore::connect(url).await?)),
        #[cfg(feature = "etcd")]
        "etcd" => Ok(Arc::new(leaf_etcd::EtcdStore::connect(url).await?)),
        #[cfg(feature = "http")]
        "http" => Ok(Arc::new(leaf_http::HttpStore::connect(url).await?)),
        missing => Err(left_out(missing)),
    }
}

/// The statement that makes the SQL table which a URL names, for your own migrations. It connects
/// to nothing.
///
/// ```
/// assert!(leaf_any::schema("postgres://db")?.starts_with("CREATE TABLE"));
/// # Ok::<(), leaf_any::Error>(())
/// ```
///
/// # Errors
/// `InvalidInput` for a bad URL, a store that has no tables, or a backend whose feature is off.
pub fn schema(url: impl AsRef<str>) -> Result<String> {
    let url = url.as_ref();
    match feature_for(url)? {
        #[cfg(feature = "sqlite")]
        "sqlite" => leaf_sqlite::SqliteStore::schema(url),
        #[cfg(feature = "mysql")]
        "mysql" => leaf_mysql::MySqlStore::schema(url),
        #[cfg(feature = "postgres")]
        "postgres" => leaf_postgres::PostgresStore::schema(url),
        missing if ["sqlite", "mysql", "postgres"].contains(&missing) => Err(left_out(missing)),
        _ => Err(Error::invalid("only a SQL store has a schema: this one needs no table made")),
    }
}

fn feature_for(url: &str) -> Result<&'static str> {
    let url = StoreUrl::parse(url)?;
    let scheme = url.scheme();
    match scheme.split('+').next().unwrap_or_default() {
        "sqlite" => Ok("sqlite"),
        "mysql" | "mariadb" => Ok("mysql"),
        "postgres" | "postgresql" => Ok("postgres"),
        "mongodb" => Ok("mongo"),
        "redis" | "rediss" => Ok("redis"),
        "etcd" | "etcds" => Ok("etcd"),
        "leaf" | "leafs" => Ok("http"),
        _ => Err(Error::invalid(format!(
            "no store has the scheme {scheme:?}: use sqlite, mysql, mariadb, postgres, mongodb, \
             redis, etcd, or leaf for a Leaf service"
        ))),
    }
}

fn left_out(feature: &str) -> Error {
    Error::invalid(format!(
        "this build cannot open such stores: build it with --features {feature}"
    ))
}
