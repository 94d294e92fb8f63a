//! The tasks that take turns. They live only while there is work.

use std::{
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures_util::future::{Either, select};
use tokio::{
    runtime::{self, Handle},
    sync::{Semaphore, watch},
    time::{Instant, timeout_at},
};

use super::{
    batch::{Batch, guarded},
    job::{Answer, Job},
    schedule::{Finished, Next, Schedule, Turn},
    tuning::MIN_CALL_TIMEOUT,
};
use crate::{
    Error, Result,
    backend::SegmentStore,
    background::{self, Task},
    witness::{CHECK_INTERVAL, check_none_is_required},
};

/// More than one, because a new task can be stuck behind a caller who never yields.
const MAX_STARTING: usize = 4;

/// What a queue's handles and workers share.
pub(super) struct Shared {
    pub store: Arc<dyn SegmentStore>,
    /// Whether the store is one of a pair. The queue in front of the pair then does the logging,
    /// the measuring and the cutting off.
    is_in_a_pair: bool,
    /// Every waiting caller holds a receiver, so this is closed while there are none.
    pub callers: watch::Sender<()>,
    /// Listings and audits use the one connection that a store keeps beyond its limits.
    pub spare_connection: Semaphore,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub schedule: Schedule,
    /// Workers that are spawned but have not run yet.
    starting: usize,
    /// When the first sleeping worker wakes.
    wakes_at: Option<Instant>,
    /// When the store was last found to require no witness.
    found_alone_at: Option<Instant>,
}

impl Shared {
    pub fn new(store: Arc<dyn SegmentStore>, is_in_a_pair: bool) -> Self {
        Self {
            store,
            is_in_a_pair,
            callers: watch::Sender::new(()),
            spare_connection: Semaphore::new(1),
            state: Mutex::default(),
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Spawns a worker on `runtime` if there is work for one.
    pub fn add_worker_if_needed(
        self: &Arc<Self>,
        mut state: MutexGuard<'_, State>,
        runtime: &Handle,
        now: Instant,
    ) {
        if state.starting >= MAX_STARTING || !state.schedule.has_work(now) {
            return;
        }
        state.starting += 1;
        drop(state);
        let shared = Arc::clone(self);
        background::spawn(
            runtime,
            Worker { shared, runtime: runtime.id(), stage: Stage::Starting },
        );
    }

    /// When to cut off a call whose caller waits for `timeout`, unless something else sees to that.
    pub fn call_timeout(&self, timeout: Duration) -> Option<Duration> {
        let ends_anyway = self.is_in_a_pair || self.store.limits().has_own_timeout();
        (!ends_anyway).then_some(timeout.max(MIN_CALL_TIMEOUT))
    }

    async fn check_that_no_witness_is_required(&self) -> Result<()> {
        let is_recent = |at: Instant| at.elapsed() <= CHECK_INTERVAL;
        if self.is_in_a_pair || self.lock().found_alone_at.is_some_and(is_recent) {
            return Ok(());
        }
        // Boxed, since it is seldom needed.
        Box::pin(check_none_is_required(&*self.store)).await?;
        self.lock().found_alone_at = Some(Instant::now());
        Ok(())
    }

    /// Yields for as long as each yield brings more keys to open. A batch's answers wake a crowd of
    /// callers, and the first of them to come back would otherwise get a turn to itself.
    async fn let_a_batch_gather(&self) {
        let mut before: usize = 0;
        loop {
            match self.lock().schedule.keys_in_a_growing_batch() {
                Some(waiting) if waiting > before => before = waiting,
                _ => return,
            }
            tokio::task::yield_now().await;
        }
    }

    /// Gives `None` if the turn was cut off.
    async fn take_turn(&self, turn: &mut Turn) -> Option<Vec<Result<Answer>>> {
        let batch = Batch::of(&turn.jobs);
        let longest_wait = turn.jobs.iter().map(|job| job.timeout).max().unwrap_or_default();
        let is_lone = turn.is_lone;
        let leads_to_ids = turn.jobs.iter().any(Job::leads_to_ids);
        let send = async {
            if leads_to_ids {
                self.check_that_no_witness_is_required().await?;
            }
            batch.send(&*self.store, is_lone).await
        };
        let call = guarded(self.call_timeout(longest_wait), send);
        #[cfg(feature = "metrics")]
        let started = Instant::now();

        // Cancelling a call costs its connection, so callers who leave do not cause that. But a
        // store that may hang for good is cut off once they have all left.
        let results = if turn.limits.has_own_timeout() {
            call.await
        } else {
            match select(pin!(call), pin!(until_nobody_waits(&mut turn.jobs))).await {
                Either::Left((results, _)) => results,
                Either::Right(_) => return None,
            }
        };

        // Every reservation in a batch took as long as the batch.
        #[cfg(feature = "metrics")]
        if !self.is_in_a_pair {
            metrics::histogram!(crate::figures::RESERVATION_SECONDS.name)
                .record_many(started.elapsed(), batch.reservations());
            report_whether_stopped(&results);
        }
        Some(results.unwrap_or_else(|error| turn.jobs.iter().map(|_| Err(error.clone())).collect()))
    }
}

/// Only a reservation shows that a store runs again, since a stopped one can still be read.
#[cfg(feature = "metrics")]
fn report_whether_stopped(results: &Result<Vec<Result<Answer>>>) {
    let first =
        results.as_ref().and_then(|results| results.first().map(Result::as_ref).transpose());
    let gauge = || metrics::gauge!(crate::figures::STORE_STOPPED.name);
    match first {
        Err(error) if error.is_history_change() => gauge().set(1),
        Ok(Some(Answer::Reserved(_))) => gauge().set(0),
        _ => {}
    }
}

async fn until_nobody_waits(jobs: &mut [Job]) {
    for job in jobs {
        job.reply.closed().await;
    }
}

struct Worker {
    shared: Arc<Shared>,
    runtime: runtime::Id,
    stage: Stage,
}

enum Stage {
    Starting,
    InTurn(Turn),
    SleepingUntil(Instant),
    Idle,
}

impl Task for Worker {
    async fn run(&mut self) {
        loop {
            self.shared.let_a_batch_gather().await;
            self.start_next_stage();
            match &mut self.stage {
                Stage::InTurn(turn) => {
                    if let Some(results) = self.shared.take_turn(turn).await {
                        self.finish_turn(results);
                    }
                }
                Stage::SleepingUntil(time) => {
                    let _ = timeout_at(*time, self.shared.callers.closed()).await;
                }
                Stage::Starting | Stage::Idle => return,
            }
            // A store that is always ready must not keep this thread from the callers' timers.
            tokio::task::coop::consume_budget().await;
        }
    }

    /// The callers on this runtime are told. The others' work moves to a runtime of theirs.
    fn abandon(&mut self) {
        let now = Instant::now();
        let mut state = self.shared.lock();
        self.stage.leave(&mut state, now);
        let abandoned = state.schedule.remove(|job| job.runtime.id() == self.runtime, now);
        match state.schedule.lanes.any().map(|job| job.runtime.clone()) {
            Some(runtime) => self.shared.add_worker_if_needed(state, &runtime, now),
            None => drop(state),
        }
        for job in abandoned {
            job.answer(Err(Error::no_runtime()));
        }
    }
}

impl Worker {
    fn start_next_stage(&mut self) {
        let now = Instant::now();
        let limits = self.shared.store.limits();
        let mut state = self.shared.lock();
        self.stage.leave(&mut state, now);
        state.schedule.limits = limits;
        if self.shared.callers.is_closed() {
            state.schedule.remove(|job| !job.is_wanted(), now);
        }
        match state.schedule.next(now) {
            Next::Turn(turn) => {
                self.stage = Stage::InTurn(turn);
                self.shared.add_worker_if_needed(state, &Handle::current(), now);
            }
            // A sleeper that is overdue is on a runtime that nobody drives.
            Next::WaitUntil(time)
                if state.wakes_at.is_none_or(|other| time < other || other < now) =>
            {
                state.wakes_at = Some(time);
                self.stage = Stage::SleepingUntil(time);
            }
            Next::WaitUntil(_) | Next::Nothing => state.schedule.shrink_if_idle(),
        }
    }

    fn finish_turn(&mut self, results: Vec<Result<Answer>>) {
        let Stage::InTurn(turn) = std::mem::replace(&mut self.stage, Stage::Idle) else { return };
        let Finished { answers, health_change } =
            self.shared.lock().schedule.finish(turn, results, Instant::now());
        if let Some(change) = health_change.filter(|_| !self.shared.is_in_a_pair) {
            change.log();
        }
        for (job, result) in answers {
            job.answer(result);
        }
    }
}

impl Stage {
    /// Gives up whatever the worker holds in this stage.
    fn leave(&mut self, state: &mut State, now: Instant) {
        match std::mem::replace(self, Self::Idle) {
            Self::Starting => state.starting -= 1,
            Self::InTurn(turn) => state.schedule.cancel(turn, now),
            Self::SleepingUntil(time) if state.wakes_at == Some(time) => state.wakes_at = None,
            Self::SleepingUntil(_) | Self::Idle => {}
        }
    }
}
