//! The task that opens the next period's counters early, so that nobody waits at midnight, and
//! closes those of the last.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, Mutex, PoisonError, Weak},
    time::{Duration, SystemTime},
};

use futures_util::{StreamExt, stream};
use tokio::{runtime::Handle, task::JoinHandle};

use super::counters::{Counters, Tenant};
use crate::calendar::Period;

const INTERVAL: Duration = Duration::from_secs(1);
/// Each counter opens at its own moment between these, so that processes do not all ask at once.
const MAX_LEAD: Duration = Duration::from_secs(300);
const MIN_LEAD: Duration = Duration::from_secs(60);
/// A clock that is corrected just after a restart finds the last period still open.
const GRACE: Duration = Duration::from_secs(60);
const OPENS_AT_ONCE: usize = 500;

#[derive(Clone, Default)]
pub(super) struct Keeper(Arc<Mutex<Option<JoinHandle<()>>>>);

impl Keeper {
    /// Starts the task, also if its runtime has ended. It ends when the counters are dropped.
    pub fn start(&self, counters: &Arc<Counters>) {
        let mut task = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if task.as_ref().is_none_or(JoinHandle::is_finished) {
            *task = Handle::try_current()
                .ok()
                .map(|runtime| runtime.spawn(keep(Arc::downgrade(counters))));
        }
    }
}

async fn keep(counters: Weak<Counters>) {
    let jitter = RandomState::new();
    loop {
        tokio::time::sleep(INTERVAL).await;
        let Some(counters) = counters.upgrade() else { return };
        visit(&counters, &jitter).await;
    }
}

async fn visit(counters: &Counters, jitter: &RandomState) -> Option<()> {
    let series = &counters.series.0;
    let now = series.now();
    // By the wall clock of a later moment, so a skipped hour or day needs no care.
    let period_at =
        |time: Option<SystemTime>| Some(Period::of(series.wall_clock(time?).ok()?, series.restart));
    let current = period_at(Some(now))?;
    let next = period_at(now.checked_add(MAX_LEAD))?;
    counters.close_periods(&[period_at(now.checked_sub(GRACE))?, current, next]);
    // Without a buffer, opening early would spare no wait and could waste a number.
    if next == current || !counters.is_buffered() {
        return None;
    }
    let mut due: Vec<Tenant> = counters.to_prepare(current, next);
    due.retain(|tenant| {
        let lead =
            MIN_LEAD + (MAX_LEAD - MIN_LEAD) * u32::from(jitter.hash_one(tenant) as u8) / 256;
        period_at(now.checked_add(lead)) == Some(next)
    });
    let open = |tenant: Tenant| async move { counters.open(tenant.as_deref(), next).await };
    let mut opens = stream::iter(due).map(open).buffer_unordered(OPENS_AT_ONCE);
    while let Some(opened) = opens.next().await {
        if let Err(error) = opened {
            // The allocator has logged a store's failure, and the next visit tries again.
            tracing::debug!(series = series.name, %error, "cannot open the next period early");
        }
    }
    Some(())
}
