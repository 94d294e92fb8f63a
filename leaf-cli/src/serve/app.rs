//! The state that the routes share.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
    time::Duration,
};

use axum::extract::State;
use leaf_any::{Allocator, Error, ErrorKind, Key, Result, Sequence};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::{guard::Token, metrics::Metrics};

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

    pub async fn can_serve(&self) -> bool {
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
