//! What the `metrics` facade has been told of one key.

use std::{
    collections::BTreeSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use crate::{Key, Stats};

/// The facade cannot remove a series, so later keys share the one whose label is empty.
const MAX_LABELS: usize = 500;

pub(crate) type Figure<T> = (&'static str, fn(&Stats) -> T);

const COUNTERS: [Figure<u64>; 4] = [
    ("leaf_ids_issued_total", Stats::issued),
    ("leaf_waits_total", Stats::waits),
    ("leaf_reservations_total", Stats::reservations),
    ("leaf_reservation_failures_total", Stats::failures),
];

pub(crate) struct Reported {
    label: Arc<str>,
    counts: [AtomicU64; COUNTERS.len()],
}

impl Reported {
    pub fn new(key: &Key) -> Self {
        Self { label: label(key.as_str()).unwrap_or_default(), counts: Default::default() }
    }

    /// Adds what has happened since the last call, and gives the key's label.
    pub fn catch_up(&self, stats: &Stats) -> Arc<str> {
        for ((name, read), count) in COUNTERS.into_iter().zip(&self.counts) {
            let now = read(stats);
            let more = now.saturating_sub(count.fetch_max(now, Relaxed));
            if more > 0 || !self.label.is_empty() {
                metrics::counter!(name, "key" => Arc::clone(&self.label)).increment(more);
            }
        }
        Arc::clone(&self.label)
    }
}

fn label(key: &str) -> Option<Arc<str>> {
    static LABELS: Mutex<BTreeSet<Arc<str>>> = Mutex::new(BTreeSet::new());
    // Bounded, since in a forked child the lock may be held for good.
    let mut labels =
        (0..1000).find_map(|_| LABELS.try_lock().inspect_err(|_| std::thread::yield_now()).ok())?;
    if labels.len() < MAX_LABELS {
        labels.insert(key.into());
    }
    labels.get(key).cloned()
}
