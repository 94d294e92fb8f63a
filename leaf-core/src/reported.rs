//! What the `metrics` facade has been told of one key.

use std::{
    collections::BTreeSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use crate::{
    Key, Stats,
    figures::{KEY_COUNTER_COUNT, KEY_COUNTERS, MAX_KEY_LABELS},
};

pub(crate) struct Reported {
    label: Arc<str>,
    counts: [AtomicU64; KEY_COUNTER_COUNT],
}

impl Reported {
    pub fn new(key: &Key) -> Self {
        Self { label: label(key.as_str()).unwrap_or_default(), counts: Default::default() }
    }

    /// Adds what has happened since the last call, and gives the key's label.
    pub fn catch_up(&self, stats: &Stats) -> Arc<str> {
        for ((figure, read), count) in KEY_COUNTERS.into_iter().zip(&self.counts) {
            let now = read(stats);
            let more = now.saturating_sub(count.fetch_max(now, Relaxed));
            if more > 0 || !self.label.is_empty() {
                metrics::counter!(figure.name, "key" => Arc::clone(&self.label)).increment(more);
            }
        }
        Arc::clone(&self.label)
    }
}

/// The facade cannot remove a series, so the first keys keep their labels for good.
fn label(key: &str) -> Option<Arc<str>> {
    static LABELS: Mutex<BTreeSet<Arc<str>>> = Mutex::new(BTreeSet::new());
    // Bounded, since in a forked child the lock may be held for good.
    let mut labels = (0..1000).find_map(|_| {
        let labels = LABELS.try_lock().ok();
        if labels.is_none() {
            std::thread::yield_now();
        }
        labels
    })?;
    if labels.len() < MAX_KEY_LABELS {
        labels.insert(key.into());
    }
    labels.get(key).cloned()
}
