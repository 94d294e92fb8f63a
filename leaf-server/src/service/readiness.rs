use std::time::Duration;

use leaf_core::Key;
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::Service;

/// Anyone may ask whether we are ready, so the answer is reused for a moment.
const LIFE: Duration = Duration::from_millis(250);
/// An orchestrator's probe gives up after a second.
const PATIENCE: Duration = Duration::from_millis(800);

/// The last answer, and when it was found.
#[derive(Default)]
pub(super) struct Readiness(Mutex<Option<(Instant, bool)>>);

impl Service {
    /// Whether IDs are buffered, or else the store takes writes.
    pub async fn can_serve(&self) -> bool {
        let mut last = self.readiness.0.lock().await;
        if let Some((_, verdict)) = last.filter(|(at, _)| at.elapsed() < LIFE) {
            return verdict;
        }
        let probe = async {
            // Unlike the write, a read also fails if the login is refused.
            self.queue.get(&Key::new("readyz")?).await?;
            self.queue.try_writing().await
        };
        let verdict = self.allocator.stats().iter().any(|stats| stats.buffered() > 0)
            || matches!(timeout(PATIENCE, probe).await, Ok(Ok(())));
        *last = Some((Instant::now(), verdict));
        verdict
    }
}
