//! The store that talks to a service.

mod connection;
mod store;
mod tls;

use std::{fmt, sync::Arc};

use leaf_core::{
    Result,
    backend::{Backend, Config, Location, async_trait},
    forward_segment_store, store_constructors,
};

use self::store::Store;

/// Counters behind a Leaf service. Clones share their connections.
///
/// ```
/// # use leaf_http::{Allocator, HttpStore, NewKey, backend::SegmentStore};
/// # use leaf_server::{Listeners, Server};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let store = leaf_http::MemoryStore::new();
/// # store.create(&"orders".parse()?, &NewKey::default()).await?;
/// # let server = Server::builder(store).build().await?;
/// # let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
/// # let address = socket.local_addr()?;
/// # tokio::spawn(async move { server.serve(Listeners::new(socket), std::future::pending()).await });
/// // This service keeps its counters in memory, which the audit calls unsafe.
/// let store = HttpStore::connect(format!("leaf://{address}?leaf_allow_unsafe=true")).await?;
/// let allocator = Allocator::new(store);
/// assert_eq!(allocator.sequence("orders").await?.next_id().await?, 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct HttpStore(Arc<Store>);

#[async_trait]
impl Backend for HttpStore {
    const SCHEMES: &'static [&'static str] = &["leaf", "leafs"];
    const OPTIONS: &'static [&'static str] =
        &["leaf_password_file", "leaf_tls_ca", "leaf_tls_cert", "leaf_tls_key"];

    fn locate(config: &Config) -> Result<Location> {
        Ok(Location::of(config, <connection::Http as leaf_driver::Connector>::DEFAULT_PORT))
    }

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
