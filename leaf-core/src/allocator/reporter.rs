//! Copying each key's figures to the `metrics` facade, so that drawing an ID pays nothing for them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use crate::{
    Sequence,
    figures::{KEY_GAUGE_COUNT, KEY_GAUGES},
    reported::Reported,
    sequence::Shared,
};

const MIN_INTERVAL: Duration = Duration::from_secs(1);
/// Keeps the reports to about a hundredth of a core.
const INTERVAL_PER_KEY: Duration = Duration::from_micros(50);
const KEYS_BETWEEN_YIELDS: usize = 1000;

#[derive(Default)]
pub(super) struct Reporter {
    keys: Mutex<Vec<Weak<Shared>>>,
}

impl Reporter {
    pub fn add(&self, sequence: &Sequence) {
        let _ = sequence.shared.reported.set(Box::new(Reported::new(sequence.key())));
        self.lock().push(Arc::downgrade(&sequence.shared));
    }

    /// Forgets the keys that are gone, and says whether any are left.
    pub fn has_keys(&self) -> bool {
        let mut keys = self.lock();
        keys.retain(|key| key.strong_count() > 0);
        !keys.is_empty()
    }

    /// Gives how long to wait until the next report.
    pub async fn report(&self) -> Duration {
        let keys = self.lock().clone();
        let mut least: HashMap<Arc<str>, [f64; KEY_GAUGE_COUNT]> = HashMap::new();
        for some in keys.chunks(KEYS_BETWEEN_YIELDS) {
            for shared in some.iter().filter_map(Weak::upgrade) {
                let Some(reported) = shared.reported.get() else { continue };
                let stats = shared.buffer.stats();
                let label = reported.catch_up(&stats);
                // The facade cannot leave a gauge out, so one with no value is as high as can be.
                let values = least.entry(label).or_insert([f64::MAX; KEY_GAUGE_COUNT]);
                for (value, (_, read)) in values.iter_mut().zip(KEY_GAUGES) {
                    if let Some(found) = read(&stats) {
                        *value = value.min(found as f64);
                    }
                }
            }
            tokio::task::yield_now().await;
        }
        for (label, values) in least {
            for ((figure, _), value) in KEY_GAUGES.into_iter().zip(values) {
                metrics::gauge!(figure.name, "key" => Arc::clone(&label)).set(value);
            }
        }
        MIN_INTERVAL.max(INTERVAL_PER_KEY * keys.len() as u32)
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Weak<Shared>>> {
        self.keys.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
