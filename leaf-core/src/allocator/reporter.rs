//! The task that copies each key's figures to the `metrics` facade, so that drawing an ID pays
//! nothing for them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use metrics::gauge;
use tokio::runtime::Handle;

use crate::{
    Sequence,
    reported::{Figure, Reported},
    sequence::Shared,
};

const MIN_INTERVAL: Duration = Duration::from_secs(1);
/// Keeps the task to about a hundredth of a core.
const INTERVAL_PER_KEY: Duration = Duration::from_micros(50);
const KEYS_BETWEEN_YIELDS: usize = 1000;

/// Each is worse the lower it is, so a shared series takes the least.
const GAUGES: [Figure<f64>; 4] = [
    ("leaf_ids_buffered", |stats| stats.buffered() as f64),
    ("leaf_headroom_seconds", |stats| stats.headroom().map_or(f64::MAX, |it| it.as_secs_f64())),
    ("leaf_ceiling_room", |stats| stats.room() as f64),
    ("leaf_key_running", |stats| f64::from(!stats.is_stopped())),
];

#[derive(Default)]
pub(super) struct Reporter(Mutex<State>);

#[derive(Default)]
struct State {
    keys: Vec<Weak<Shared>>,
    is_running: bool,
}

impl Reporter {
    pub fn add(self: &Arc<Self>, sequence: &Sequence) {
        let _ = sequence.shared.reported.set(Box::new(Reported::new(sequence.key())));
        self.lock().keys.push(Arc::downgrade(&sequence.shared));
        self.start(&sequence.shared.link.runtime());
    }

    /// Adds itself to what is restarted when a runtime has ended.
    pub fn restarting_after<F: Fn(&Handle)>(
        self: &Arc<Self>,
        other: F,
    ) -> impl Fn(&Handle) + use<F> {
        let reporter = Arc::clone(self);
        move |runtime| {
            other(runtime);
            reporter.start(runtime);
        }
    }

    fn start(self: &Arc<Self>, runtime: &Handle) {
        let was_running = std::mem::replace(&mut self.lock().is_running, true);
        if !was_running {
            runtime.spawn(Task(Some(Arc::clone(self))).run());
        }
    }

    /// The keys that are still there. With none, the task is to end.
    fn live_keys(&self) -> Vec<Weak<Shared>> {
        let mut state = self.lock();
        state.keys.retain(|key| key.strong_count() > 0);
        state.is_running = !state.keys.is_empty();
        state.keys.clone()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Holds nothing once it has finished.
struct Task(Option<Arc<Reporter>>);

impl Task {
    async fn run(mut self) {
        while let Some(keys) = self.0.as_ref().map(|it| it.live_keys()).filter(|it| !it.is_empty())
        {
            report(&keys).await;
            tokio::time::sleep(MIN_INTERVAL.max(INTERVAL_PER_KEY * keys.len() as u32)).await;
        }
        self.0 = None;
    }
}

/// Its runtime has ended, and the next key that opens or moves starts another.
impl Drop for Task {
    fn drop(&mut self) {
        if let Some(reporter) = &self.0 {
            reporter.lock().is_running = false;
        }
    }
}

async fn report(keys: &[Weak<Shared>]) {
    let mut least: HashMap<Arc<str>, [f64; GAUGES.len()]> = HashMap::new();
    for some in keys.chunks(KEYS_BETWEEN_YIELDS) {
        for shared in some.iter().filter_map(Weak::upgrade) {
            let Some(reported) = shared.reported.get() else { continue };
            let stats = shared.buffer.stats();
            let values = least.entry(reported.catch_up(&stats)).or_insert([f64::MAX; GAUGES.len()]);
            values
                .iter_mut()
                .zip(GAUGES)
                .for_each(|(value, (_, read))| *value = value.min(read(&stats)));
        }
        tokio::task::yield_now().await;
    }
    for (label, values) in least {
        for ((name, _), value) in GAUGES.into_iter().zip(values) {
            gauge!(name, "key" => Arc::clone(&label)).set(value);
        }
    }
}
