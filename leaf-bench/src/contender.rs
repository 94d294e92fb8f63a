use std::{fmt, sync::Arc};

use futures_util::future::BoxFuture;
use leaf_core::{
    Key, Result,
    backend::{SegmentStore, async_trait},
};

pub(crate) type Store = Arc<dyn SegmentStore>;
type Connect = dyn Fn(String) -> BoxFuture<'static, Result<Store>> + Send + Sync;

/// A store to measure, and its name in the report.
///
/// The benchmark creates and advances keys that start with `leaf_bench_`, and touches no others.
///
/// ```
/// # use leaf_bench::Contender;
/// # use leaf_core::MemoryStore;
/// let shared = Contender::new("shared", MemoryStore::new());
/// assert_eq!(format!("{shared:?}"), r#"Contender("shared")"#);
/// ```
pub struct Contender {
    pub(crate) name: String,
    pub(crate) url: String,
    pub(crate) connect: Box<Connect>,
    pub(crate) bare: Option<Box<dyn Bare>>,
    pub(crate) bare_batches: Option<Box<dyn ConnectBareBatch>>,
    pub(crate) witness: Option<Box<Self>>,
}

/// The least that a driver can do to advance a counter durably: what `reserve` is held against.
#[async_trait]
pub(crate) trait Bare: Send + Sync {
    /// Gives the new counter.
    async fn advance(&mut self, key: &Key, size: i64) -> anyhow::Result<i64>;
}

/// One connection that advances many counters in one atomic round trip, with none of a store's
/// guards: what cold opens are held against.
#[async_trait]
pub(crate) trait BareBatch: Send {
    /// Gives each key's name and its new counter.
    async fn advance_all(&mut self, keys: &[Key], size: i64) -> anyhow::Result<Vec<(String, i64)>>;
}

#[async_trait]
pub(crate) trait ConnectBareBatch: Send + Sync {
    async fn open(&self) -> anyhow::Result<Box<dyn BareBatch>>;
}

impl Contender {
    /// A store that all clients share. Delays and outages are made inside the process.
    pub fn new(name: impl Into<String>, store: impl SegmentStore) -> Self {
        let store: Store = Arc::new(store);
        Self::with_url(name, "", move |_| std::future::ready(Ok(Arc::clone(&store))))
    }

    /// A store that each client opens by itself, by calling `connect` with `url`. If that names
    /// one host and port, delays and outages are made by a proxy, whose URL it then gets.
    pub fn with_url<S, F>(
        name: impl Into<String>,
        url: impl Into<String>,
        connect: impl Fn(String) -> F + Send + Sync + 'static,
    ) -> Self
    where
        S: SegmentStore,
        F: Future<Output = Result<S>> + Send + 'static,
    {
        let connect = move |url: String| -> BoxFuture<'static, Result<Store>> {
            let store = connect(url);
            Box::pin(async { Ok(Arc::new(store.await?) as Store) })
        };
        Self {
            name: name.into(),
            url: url.into(),
            connect: Box::new(connect),
            bare: None,
            bare_batches: None,
            witness: None,
        }
    }

    /// Measures this store as the primary of a pair. Delays and outages apply to both.
    ///
    /// ```
    /// # use leaf_bench::Contender;
    /// # use leaf_core::MemoryStore;
    /// let [primary, witness] = ["a", "b"].map(|name| Contender::new(name, MemoryStore::new()));
    /// assert_eq!(format!("{:?}", primary.with_witness(witness)), r#"Contender("a+b")"#);
    /// ```
    #[must_use]
    pub fn with_witness(self, witness: Self) -> Self {
        let name = format!("{}+{}", self.name, witness.name);
        Self { name, bare: None, bare_batches: None, witness: Some(Box::new(witness)), ..self }
    }
}

impl fmt::Debug for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Contender").field(&self.name).finish()
    }
}
