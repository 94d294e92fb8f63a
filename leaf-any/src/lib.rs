#![doc = include_str!("../README.md")]

use std::sync::Arc;

use leaf_core::backend::{SegmentStore, StoreUrl};
#[doc(no_inline)]
pub use leaf_core::*;

/// Connects to the store that a URL's scheme names, and audits it. Cancelling changes nothing.
///
/// # Errors
/// `InvalidInput` for a bad URL, an unknown scheme, or a backend whose feature is off. Otherwise
/// as that backend's own `connect`.
pub async fn connect(url: impl AsRef<str>) -> Result<Arc<dyn SegmentStore>> {
    let url = url.as_ref();
    let parsed = StoreUrl::parse(url)?;
    let scheme = parsed.scheme();
    let feature = match scheme.split('+').next().unwrap_or_default() {
        "sqlite" => "sqlite",
        "mysql" | "mariadb" => "mysql",
        "postgres" | "postgresql" => "postgres",
        "mongodb" => "mongo",
        "redis" | "rediss" => "redis",
        "etcd" | "etcds" => "etcd",
        _ => {
            return Err(Error::invalid(format!(
                "no store has the scheme {scheme:?}: use sqlite, mysql, mariadb, postgres, \
                 mongodb, redis or etcd"
            )));
        }
    };
    match feature {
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
        missing => Err(Error::invalid(format!(
            "this build cannot open {scheme}:// stores: build it with --features {missing}"
        ))),
    }
}
