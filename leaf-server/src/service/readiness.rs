use std::time::Duration;

use leaf_core::{Key, Stats};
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
    /// Whether IDs are buffered, or else the store runs and takes writes.
    pub async fn can_serve(&self, has_store_stopped: bool) -> bool {
        let has_ids = || self.allocator.stats().iter().any(has_useful_ids);
        let mut last = self.readiness.0.lock().await;
        if let Some((_, verdict)) = last.filter(|(at, _)| at.elapsed() < LIFE) {
            return verdict;
        }
        let probe = async {
            // Unlike the write, a read also fails if the login is refused.
            self.queue.get(&Key::new("readyz")?).await?;
            self.queue.try_writing().await
        };
        let verdict = has_ids()
            || (!has_store_stopped && matches!(timeout(PATIENCE, probe).await, Ok(Ok(()))));
        *last = Some((Instant::now(), verdict));
        verdict
    }
}

/// The numbers of a period that has ended are still buffered, but have no headroom.
fn has_useful_ids(stats: &Stats) -> bool {
    stats.buffered() > 0 && stats.headroom() != Some(Duration::ZERO)
}
