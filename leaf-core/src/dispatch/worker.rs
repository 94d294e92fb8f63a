//! The tasks that take turns. They live only while there is work.

use std::{
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use futures_util::future::{Either, select};
use tokio::{
    runtime::{self, Handle},
    sync::watch,
    time::{Instant, sleep_until},
};

use super::{
    exchange::Exchange,
    health::News,
    lanes::Placement,
    schedule::{Next, Schedule, Turn, Verdict},
};
use crate::{Error, backend::SegmentStore};

/// More than one, because a new task can be stuck behind a caller who never yields.
const MAX_STARTING: usize = 4;

/// What the workers of one allocator share.
pub(super) struct Crew {
    pub store: Arc<dyn SegmentStore>,
    /// Every key holds a receiver, so this is closed while there are no keys.
    pub keys: watch::Sender<()>,
    pub on_move: OnceLock<Restart>,
    state: Mutex<State>,
}

type Restart = Box<dyn Fn(&Handle) + Send + Sync>;

#[derive(Default)]
pub(super) struct State {
    pub schedule: Schedule,
    /// Workers that are spawned but have not run yet.
    starting: usize,
    /// When the first sleeping worker wakes.
    wakes_at: Option<Instant>,
}

impl Crew {
    pub fn new(store: Arc<dyn SegmentStore>) -> Arc<Self> {
        let (on_move, state) = Default::default();
        Arc::new(Self { store, keys: watch::Sender::new(()), on_move, state })
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Spawns a worker on `runtime` if there is work for one.
    pub fn add_worker_if_needed(
        self: &Arc<Self>,
        mut state: MutexGuard<'_, State>,
        runtime: &Handle,
    ) {
        if state.starting >= MAX_STARTING || !state.schedule.has_work(Instant::now()) {
            return;
        }
        state.starting += 1;
        // A runtime that has shut down drops the worker at once, which takes this lock.
        drop(state);
        let worker =
            Worker { crew: Arc::clone(self), runtime: runtime.id(), stage: Stage::Starting };
        runtime.spawn(worker.run());
    }
}

struct Worker {
    crew: Arc<Crew>,
    runtime: runtime::Id,
    stage: Stage,
}

enum Stage {
    Starting,
    InTurn(Turn),
    SleepingUntil(Instant),
    BetweenTurns,
    Finished,
}

/// Where each of a turn's jobs is to wait next, and what the turn showed of the store.
type Outcome = (Vec<Option<Placement>>, Verdict);

impl Worker {
    async fn run(mut self) {
        loop {
            self.start_next_stage();
            let outcome = match &self.stage {
                Stage::InTurn(turn) => self.take_turn(turn).await,
                Stage::SleepingUntil(time) => {
                    self.while_there_are_keys(sleep_until(*time)).await.and(None)
                }
                _ => return,
            };
            let crew = Arc::clone(&self.crew);
            let news = self.end_stage(&mut crew.lock(), outcome);
            news.into_iter().for_each(News::log);
            // A store that is always ready must not keep this thread from the callers' timers.
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Cancelling a call costs its connection, so callers who leave do not cause that. But a
    /// store that may hang for good is cut off once no key at all is left.
    async fn take_turn(&self, turn: &Turn) -> Option<Outcome> {
        let exchange = Exchange::run(&*self.crew.store, turn);
        if turn.limits.has_own_timeout() {
            Some(exchange.await)
        } else {
            self.while_there_are_keys(exchange).await
        }
    }

    async fn while_there_are_keys<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        match select(pin!(work), pin!(self.crew.keys.closed())).await {
            Either::Left((value, _)) => Some(value),
            Either::Right(_) => None,
        }
    }

    fn start_next_stage(&mut self) {
        let (crew, now) = (Arc::clone(&self.crew), Instant::now());
        let limits = crew.store.limits();
        let mut state = crew.lock();
        self.end_stage(&mut state, None);
        state.schedule.limits = limits;
        if crew.keys.is_closed() {
            state.schedule.lanes.remove(|job| !job.is_wanted());
        }
        match state.schedule.next(now) {
            Next::Turn(turn) => {
                self.stage = Stage::InTurn(turn);
                crew.add_worker_if_needed(state, &Handle::current());
            }
            Next::WaitUntil(time)
                if state.wakes_at.is_none_or(|other| time < other || other < now) =>
            {
                state.wakes_at = Some(time);
                self.stage = Stage::SleepingUntil(time);
            }
            Next::WaitUntil(_) | Next::Nothing => {
                state.schedule.shrink_if_idle();
                self.stage = Stage::Finished;
            }
        }
    }

    /// A turn with no outcome was cut off, and its jobs queue again.
    fn end_stage(&mut self, state: &mut State, outcome: Option<Outcome>) -> Option<News> {
        match std::mem::replace(&mut self.stage, Stage::BetweenTurns) {
            Stage::Starting => state.starting -= 1,
            Stage::SleepingUntil(time) => _ = state.wakes_at.take_if(|first| *first == time),
            Stage::InTurn(turn) => {
                let now = Instant::now();
                let cut_off =
                    || (vec![Some(Placement::RetryAt(now)); turn.jobs.len()], Verdict::NotAsked);
                let (placements, verdict) = outcome.unwrap_or_else(cut_off);
                return state.schedule.finish(turn, placements, verdict, now);
            }
            Stage::BetweenTurns | Stage::Finished => {}
        }
        None
    }
}

/// A worker is dropped unfinished when its runtime shuts down. The callers of that runtime's keys
/// are told, and ask again from their own. The other keys' work moves to a runtime of theirs.
impl Drop for Worker {
    fn drop(&mut self) {
        if matches!(self.stage, Stage::Finished) {
            return;
        }
        let crew = Arc::clone(&self.crew);
        let mut state = crew.lock();
        self.end_stage(&mut state, None);
        let abandoned = state.schedule.lanes.remove(|job| job.runtime.id() == self.runtime);
        match state.schedule.lanes.any().map(|job| job.runtime.clone()) {
            Some(runtime) => crew.add_worker_if_needed(state, &runtime),
            None => drop(state),
        }
        for job in abandoned {
            job.with_buffer(|buffer| buffer.abandon_refill(&Error::no_runtime()));
        }
    }
}
