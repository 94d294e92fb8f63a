use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use leaf_core::{
    ErrorKind, Result,
    backend::{Config, ProcessBound},
};
use mongodb::{
    Collection, Database,
    bson::{Document, doc},
};
use tokio::sync::Mutex;

use crate::pool::Pool;

pub(crate) struct Mongo {
    pub config: Config,
    pub database_name: String,
    pub pool_size: usize,
    /// Its lock lets one caller connect for all.
    current: ProcessBound<Mutex<Arc<Pool>>>,
    /// As of the last reply.
    pub is_replicated: AtomicBool,
    /// How many connections the driver has opened.
    pub connections_made: Arc<AtomicU64>,
}

impl Mongo {
    pub async fn new(config: Config) -> Result<Self> {
        let connections_made = Arc::<AtomicU64>::default();
        let pool = log_in(&config, &connections_made).await?;
        let mongo = Self {
            config,
            database_name: pool.database.name().to_owned(),
            pool_size: pool.size,
            current: ProcessBound::new(pool.into()),
            is_replicated: true.into(),
            connections_made,
        };
        mongo.is_replicated.store(mongo.replicas().await?.is_some(), Relaxed);
        Ok(mongo)
    }

    /// What the server is a member of. `None` for a standalone.
    pub async fn replicas(&self) -> Result<Option<String>> {
        Ok(replicas_in(&self.command("hello").await?))
    }

    pub async fn command(&self, name: &'static str) -> Result<Document> {
        self.run(move |database| async move { database.run_command(doc! { name: 1 }).await }).await
    }

    /// Runs a call, and once more after a new login if the old one is refused.
    pub async fn run<T, F>(&self, call: impl FnOnce(Database) -> F + Clone) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = mongodb::error::Result<T>> + Send + 'static,
    {
        let pool = self.pool().await?;
        match pool.run(&self.config, call.clone()).await {
            Err(error) if error.kind() == ErrorKind::Denied && !pool.is_usable() => {
                self.pool().await?.run(&self.config, call).await
            }
            result => result,
        }
    }

    /// [`run`](Self::run), on the collection of the counters.
    pub async fn on_collection<T, F>(
        &self,
        call: impl FnOnce(Collection<Document>) -> F + Clone,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = mongodb::error::Result<T>> + Send + 'static,
    {
        self.run(|database| call(database.collection(self.config.table()))).await
    }

    async fn pool(&self) -> Result<Arc<Pool>> {
        let current = self.current.get()?;
        let usable = async {
            let mut current = current.lock().await;
            if !current.is_usable() {
                *current = Box::pin(log_in(&self.config, &self.connections_made)).await?;
            }
            Ok(Arc::clone(&current))
        };
        self.config.within_timeout(usable).await
    }
}

async fn log_in(config: &Config, connections_made: &Arc<AtomicU64>) -> Result<Arc<Pool>> {
    let connect = |config: Config| Pool::connect(config, Arc::clone(connections_made));
    config.within_timeout(config.log_in(connect)).await
}

pub(crate) fn replicas_in(hello: &Document) -> Option<String> {
    let shard = (hello.get_str("msg").ok() == Some("isdbgrid")).then(|| "its shard".to_owned());
    hello.get_str("setName").ok().map(|name| format!("replica set {name}")).or(shard)
}
