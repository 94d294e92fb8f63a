//! The one task that does what depends on time, so that drawing an ID never reads a clock.

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use futures_util::future::{Either, select};
use tokio::{
    runtime::Handle,
    sync::{Notify, watch},
    time::{Instant, timeout_at},
};

use super::{registry::Registry, watch::Watch};
use crate::dispatch::has_ended;

pub(super) struct Sweeper {
    /// Closed while there are no keys.
    keys: watch::Sender<()>,
    /// Weak, because sequences can outlive their allocator, and must not keep its other keys.
    registry: Weak<Registry>,
    state: Mutex<State>,
    has_earlier_visit: Notify,
}

#[derive(Default)]
struct State {
    /// By the time of the next visit, and then by a serial number.
    visits: BTreeMap<(Instant, u64), Watch>,
    visits_added: u64,
    is_running: bool,
}

impl Sweeper {
    pub fn new(keys: watch::Sender<()>, registry: &Arc<Registry>) -> Arc<Self> {
        let (registry, state) = (Arc::downgrade(registry), Mutex::default());
        Arc::new(Self { keys, registry, state, has_earlier_visit: Notify::new() })
    }

    /// Starts to look after a key, on `runtime` unless the task is running already.
    pub fn add(self: &Arc<Self>, watch: Watch, runtime: &Handle) {
        let mut state = self.lock();
        let at = watch.first_visit();
        if state.next_visit().is_some_and(|next| at < next) {
            self.has_earlier_visit.notify_one();
        }
        state.schedule(at, watch);
        self.start(state, runtime);
    }

    /// Gives a way to go on with the visits that a runtime left when it ended.
    pub fn restarter(self: &Arc<Self>) -> impl Fn(&Handle) + use<> {
        let sweeper = Arc::clone(self);
        move |runtime| {
            let state = sweeper.lock();
            if !state.visits.is_empty() {
                sweeper.start(state, runtime);
            }
        }
    }

    fn start(self: &Arc<Self>, mut state: MutexGuard<'_, State>, runtime: &Handle) {
        if !std::mem::replace(&mut state.is_running, true) {
            // A runtime that has shut down drops the task at once, which takes this lock.
            drop(state);
            runtime.spawn(Task { sweeper: Arc::clone(self), is_finished: false }.run());
        }
    }

    /// Visits the first key if it is due, and gives the time of the next visit. `None` ends the task.
    fn visit_one(&self) -> Option<Instant> {
        let now = Instant::now();
        let due =
            self.lock().visits.first_entry().filter(|it| it.key().0 <= now).map(|it| it.remove());
        let again = due.and_then(|mut watch| Some((watch.visit(&self.registry, now)?, watch)));
        let mut state = self.lock();
        if let Some((at, watch)) = again {
            state.schedule(at, watch);
        }
        state.is_running = !state.visits.is_empty();
        state.next_visit()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn schedule(&mut self, at: Instant, watch: Watch) {
        self.visits_added += 1;
        self.visits.insert((at, self.visits_added), watch);
    }

    fn next_visit(&self) -> Option<Instant> {
        self.visits.first_key_value().map(|((at, _), _)| *at)
    }
}

struct Task {
    sweeper: Arc<Sweeper>,
    is_finished: bool,
}

impl Task {
    async fn run(mut self) {
        let sweeper = &self.sweeper;
        while let Some(next) = sweeper.visit_one() {
            if next <= Instant::now() {
                tokio::task::coop::consume_budget().await;
                continue;
            }
            let pause = pin!(timeout_at(next, sweeper.has_earlier_visit.notified()));
            if let Either::Right(_) = select(pause, pin!(sweeper.keys.closed())).await {
                sweeper.lock().visits.retain(|_, watch| watch.is_wanted());
            }
        }
        self.is_finished = true;
    }
}

/// When its runtime shuts down, the task moves to that of another key.
impl Drop for Task {
    fn drop(&mut self) {
        if self.is_finished {
            return;
        }
        let mut state = self.sweeper.lock();
        state.is_running = false;
        let live = state.visits.values().filter_map(Watch::runtime).find(|it| !has_ended(it));
        if let Some(runtime) = live {
            self.sweeper.start(state, &runtime);
        }
    }
}
