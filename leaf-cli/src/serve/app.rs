//! The state that the routes share.

use std::{sync::Arc, time::Duration};

use axum::extract::State;
use leaf_any::{Allocator, Error, ErrorKind, Key, Result, Sequence};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::{guard::Token, metrics::Metrics};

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
    operators_turn: Arc<Mutex<()>>,
    readiness: Mutex<Option<(Instant, bool)>>,
}

impl App {
    pub fn new(
        allocator: Allocator,
        metrics: Metrics,
        token: Option<Token>,
        timeout: Duration,
    ) -> Self {
        let (operators_turn, readiness) = Default::default();
        Self { allocator, metrics, token, timeout, operators_turn, readiness }
    }

    pub async fn sequence(&self, key: &str) -> Result<Sequence> {
        if let Some(sequence) = self.allocator.opened(key) {
            return Ok(sequence);
        }
        // Boxed, to keep the future that every request builds small.
        Box::pin(self.allocator.sequence(key)).await
    }

    /// Runs an operator's call, such as a listing, which goes to the store past the allocator's
    /// dispatcher. One runs at a time, so they need no more than the connection that it leaves free.
    pub async fn for_operator<T, F>(&self, call: impl FnOnce(Allocator) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let in_turn = async {
            let turn = Arc::clone(&self.operators_turn).lock_owned().await;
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
