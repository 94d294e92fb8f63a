use std::sync::{
    Arc, Mutex, PoisonError,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use leaf_core::{Error, ErrorKind, Result, backend::Config};
use mongodb::{
    Client, Collection, Database,
    bson::{Document, doc},
    event::{EventHandler, cmap::CmapEvent},
    options::{ClientOptions, ReadConcern, ReadPreference},
};

use crate::{
    errors::{of_url, wrap},
    uncancellable::Uncancellable,
};

const MAX_CONNECTIONS: u32 = 8;

pub(crate) struct Mongo {
    pub config: Config,
    options: ClientOptions,
    current: Mutex<Arc<Pool>>,
    /// As of the last reply.
    pub is_replicated: AtomicBool,
    /// How many connections the driver has opened.
    pub connections_made: Arc<AtomicU64>,
}

/// One client of the driver.
struct Pool {
    database: Database,
    /// The driver never times a handshake out, and two silent ones block its pool for good.
    has_timed_out: AtomicBool,
}

impl Mongo {
    pub async fn new(config: Config) -> Result<Self> {
        let url = config.url().expose();
        let parse = async { ClientOptions::parse(url).await.map_err(|e| of_url(&config, e)) };
        let mut options = config.within_timeout(parse).await?;
        options.write_concern = None;
        options.read_concern = Some(ReadConcern::local());
        options.selection_criteria = Some(ReadPreference::Primary.into());
        // Inside the store's timeout, so that the caller hears why no server was found.
        options.server_selection_timeout = Some(config.timeout() * 4 / 5);
        options.connect_timeout.get_or_insert(config.timeout());
        options.max_pool_size.get_or_insert(MAX_CONNECTIONS);
        let connections_made = Arc::<AtomicU64>::default();
        let count = Arc::clone(&connections_made);
        options.cmap_event_handler = Some(EventHandler::callback(move |event: CmapEvent| {
            if matches!(event, CmapEvent::ConnectionReady(_)) {
                count.fetch_add(1, Relaxed);
            }
        }));
        let current = Mutex::new(new_client(&config, &options)?);
        let mongo = Self { config, options, current, is_replicated: true.into(), connections_made };
        mongo.is_replicated.store(mongo.replicas().await?.is_some(), Relaxed);
        Ok(mongo)
    }

    pub fn database(&self) -> Database {
        self.pool().database.clone()
    }

    pub fn pool_size(&self) -> usize {
        // In a URL, 0 means no limit.
        self.options.max_pool_size.filter(|size| *size > 0).unwrap_or(MAX_CONNECTIONS) as usize
    }

    pub fn collection(&self) -> Collection<Document> {
        self.database().collection(self.config.table())
    }

    /// What the server is a member of. `None` for a standalone.
    pub async fn replicas(&self) -> Result<Option<String>> {
        Ok(replicas_in(&self.command("hello").await?))
    }

    pub async fn command(&self, name: &'static str) -> Result<Document> {
        let database = self.database();
        self.run(async move { database.run_command(doc! { name: 1 }).await }).await
    }

    /// Runs a call within the store's timeout, which is the sole way to free a silent connection.
    pub async fn run<T: Send + 'static>(
        &self,
        call: impl Future<Output = mongodb::error::Result<T>> + Send + 'static,
    ) -> Result<T> {
        let (used, timeout) = (self.pool(), self.config.timeout());
        // Noted inside the call, which goes on if its caller leaves.
        let timed = Uncancellable::new(async move {
            let timed = tokio::time::timeout(timeout, call).await;
            timed.inspect_err(|_| used.has_timed_out.store(true, Relaxed))
        });
        let result = timed.await.map_err(|_| self.config.no_answer_within(timeout))?;
        result.map_err(|error| wrap(&self.config, error))
    }

    fn pool(&self) -> Arc<Pool> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if current.has_timed_out.load(Relaxed)
            && let Ok(new) = new_client(&self.config, &self.options)
        {
            *current = new;
        }
        Arc::clone(&current)
    }
}

pub(crate) fn replicas_in(hello: &Document) -> Option<String> {
    let shard = (hello.get_str("msg").ok() == Some("isdbgrid")).then(|| "its shard".to_owned());
    hello.get_str("setName").ok().map(|name| format!("replica set {name}")).or(shard)
}

fn new_client(config: &Config, options: &ClientOptions) -> Result<Arc<Pool>> {
    // Nothing is sent yet, so it is the options that are at fault, or a file that they name.
    let client = Client::with_options(options.clone()).map_err(|error| {
        let detail = format!("cannot use the URL's options or TLS files: {}", error.kind);
        config.driver_error(ErrorKind::InvalidInput, detail, error)
    })?;
    let pool = |database: Database| Arc::new(Pool { database, has_timed_out: false.into() });
    client.default_database().map(pool).ok_or_else(|| {
        Error::invalid(format!("{} names no database: add one after the host", config.url()))
    })
}
