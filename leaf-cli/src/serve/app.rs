//! The routes, and the state that they share.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
    time::Duration,
};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::{get, post},
};
use leaf_any::{Allocator, Error, ErrorKind, Key, Result, Sequence};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::{guard::Token, ids, keys, metrics, metrics::Metrics, page, problem::Problem};

/// With the lane for listings, half of a store's connections. The other half is for refills.
const KEY_LANES: usize = 3;
/// Lets a call's own deadline come first, since its error names the cause.
const GRACE: Duration = Duration::from_millis(100);
/// Anyone may ask whether we are ready, so the answer is reused for a moment.
const READINESS_LIFE: Duration = Duration::from_millis(250);
/// An orchestrator's probe gives up after a second.
const READINESS_PATIENCE: Duration = Duration::from_millis(800);

pub type Shared = State<Arc<App>>;

pub struct App {
    pub allocator: Allocator,
    pub metrics: Metrics,
    pub token: Option<Token>,
    pub timeout: Duration,
    lanes: [Arc<Mutex<()>>; KEY_LANES + 1],
    readiness: Mutex<Option<(Instant, bool)>>,
}

pub fn router(app: Arc<App>) -> Router {
    let openapi = ([(CONTENT_TYPE, "application/json")], include_str!("../../openapi.json"));
    Router::new()
        .route("/api/segment/get/{key}", get(ids::one).post(ids::one).head(ids::none))
        .route("/v1/keys/{key}/ids", post(ids::batch))
        .route("/v1/keys/{key}/segments", post(ids::segment))
        .route("/v1/keys/{key}/resume", post(keys::resume))
        .route("/v1/keys", get(keys::list))
        .route("/healthz", get(async || "ok"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics::scrape))
        .route("/openapi.json", get(openapi))
        .route("/", get(page::status))
        .route("/cache", get(page::status))
        .route("/db", get(page::status))
        .fallback(async || Problem::no_route())
        .method_not_allowed_fallback(async || Problem::wrong_method())
        .with_state(app)
}

impl App {
    pub fn new(
        allocator: Allocator,
        metrics: Metrics,
        token: Option<Token>,
        timeout: Duration,
    ) -> Self {
        let (lanes, readiness) = Default::default();
        Self { allocator, metrics, token, timeout, lanes, readiness }
    }

    pub async fn sequence(&self, key: &str) -> Result<Sequence> {
        if let Some(sequence) = self.allocator.opened(key) {
            return Ok(sequence);
        }
        let key = Key::new(key)?;
        let open =
            self.aside(Some(key.clone()), async move |allocator| allocator.sequence(key).await);
        // Boxed, to keep the future that every request builds small.
        Box::pin(open).await
    }

    /// Runs a store call that is no refill. Such calls take turns in a few lanes, however many are
    /// asked for. A key keeps to one lane, so that a locked row cannot hold up all of them.
    pub async fn aside<T, F>(
        &self,
        key: Option<Key>,
        call: impl FnOnce(Allocator) -> F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        let lane = key.map_or(KEY_LANES, |key| hasher.hash_one(key) as usize % KEY_LANES);
        let in_turn = async {
            let turn = Arc::clone(&self.lanes[lane]).lock_owned().await;
            let call = call(self.allocator.clone());
            // As a task, because a client who hangs up would otherwise cost a store connection.
            tokio::spawn(async move { (call.await, turn).0 }).await.ok()
        };
        let busy = || Error::new(ErrorKind::Unavailable, "the store is away, or too busy to ask");
        timeout(self.timeout + GRACE, in_turn).await.ok().flatten().ok_or_else(busy)?
    }

    async fn can_serve(&self) -> bool {
        let mut last = self.readiness.lock().await;
        if let Some((_, verdict)) = last.filter(|(at, _)| at.elapsed() < READINESS_LIFE) {
            return verdict;
        }
        let probe = async { self.allocator.store().get(&Key::new("readyz")?).await };
        let verdict = self.allocator.stats().iter().any(|stats| stats.buffered() > 0)
            || matches!(timeout(READINESS_PATIENCE, probe).await, Ok(Ok(_)));
        *last = Some((Instant::now(), verdict));
        verdict
    }
}

async fn ready(State(app): Shared) -> (StatusCode, &'static str) {
    if app.can_serve().await {
        (StatusCode::OK, "ok")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "no IDs are buffered, and the store is away")
    }
}
