//! Which jobs go to the store next. No I/O happens here, and no clock is read.

use std::collections::{HashMap, VecDeque, hash_map::Entry};

use tokio::time::Instant;

use super::{
    health::{Health, HealthChange},
    job::{Answer, Job},
    lanes::{Lane, Lanes},
    tuning::{MAX_PASSES, OUTAGE_PATIENCE, pause_after},
};
use crate::{Error, Key, Result, backend::Limits};

#[derive(Default)]
pub(super) struct Schedule {
    pub limits: Limits,
    pub lanes: Lanes,
    pub health: Health,
    /// The keys that a job in a lane or in a turn is writing to.
    writes: HashMap<Key, Writes>,
    /// The turns under way, by lane.
    turns: [usize; 3],
    /// By lane: how often it was ready while another went first.
    passes: [u32; 3],
    lone_turns: usize,
    /// When a turn last ended with more waiting than the next could take.
    pub crowded_at: Option<Instant>,
}

#[derive(Default)]
struct Writes {
    /// How many batches have found the key locked, for the job that is writing to it.
    skips: u32,
    next: VecDeque<(Lane, Job)>,
}

/// One call to the store, for a batch of jobs.
pub(super) struct Turn {
    pub jobs: Vec<Job>,
    /// Whether its one key is reserved singly. That is faster, but may wait for a lock.
    pub is_lone: bool,
    pub limits: Limits,
    lane: Lane,
    /// Whether it started while the store was away.
    is_probe: bool,
    answers_before: u64,
}

pub(super) enum Next {
    Turn(Turn),
    WaitUntil(Instant),
    /// Nothing can start before a job arrives or a turn ends.
    Nothing,
}

/// What is left to do for a turn once the schedule's lock is released, since waking a task and
/// logging run foreign code.
#[derive(Default)]
#[must_use]
pub(super) struct Finished {
    pub answers: Vec<(Job, Result<Answer>)>,
    pub health_change: Option<HealthChange>,
}

impl Schedule {
    pub fn add(&mut self, lane: Lane, job: Job, now: Instant) {
        if job.waits_for_its_key() {
            match self.writes.entry(job.key.clone()) {
                Entry::Occupied(writes) => return writes.into_mut().next.push_back((lane, job)),
                Entry::Vacant(place) => _ = place.insert(Writes::default()),
            }
        }
        self.lanes.push(lane, job, now);
    }

    pub fn next(&mut self, now: Instant) -> Next {
        loop {
            let ready_at = Lane::ALL.map(|lane| self.ready_at(lane, now));
            let is_ready = |lane: &Lane| ready_at[*lane as usize].is_some_and(|at| at <= now);
            let ready_lanes = || Lane::ALL.into_iter().filter(is_ready);
            let overdue = ready_lanes().find(|lane| self.passes[*lane as usize] >= MAX_PASSES);
            let Some(lane) = overdue.or(ready_lanes().next()) else {
                return ready_at.into_iter().flatten().min().map_or(Next::Nothing, Next::WaitUntil);
            };
            let jobs = self.take_batch(lane, now);
            if jobs.is_empty() {
                continue;
            }
            for passed in ready_lanes() {
                self.passes[passed as usize] += 1;
            }
            self.passes[lane as usize] = 0;
            return Next::Turn(self.start(lane, jobs, now));
        }
    }

    /// Whether a job could start now or after a pause, without any turn having to end first.
    pub fn has_work(&self, now: Instant) -> bool {
        Lane::ALL.into_iter().any(|lane| self.ready_at(lane, now).is_some())
    }

    /// How many keys wait to be opened, or `None` if their batch should start at once.
    ///
    /// It should if it is full, or if other lanes have work. It also should if no other opening is
    /// under way, since a worker that yields can be held up, and then no other would come.
    pub fn keys_in_a_growing_batch(&self) -> Option<usize> {
        let waiting = self.lanes.opening_len();
        let may_grow = self.turns[Lane::Opening as usize] > 0
            && waiting == self.lanes.len()
            && waiting < self.limits.max_batch_keys();
        may_grow.then_some(waiting)
    }

    /// Ends a turn that has a result for each of its jobs.
    pub fn finish(&mut self, turn: Turn, results: Vec<Result<Answer>>, now: Instant) -> Finished {
        self.free(&turn);
        let health_change = self.judge_the_store(&turn, &results, now);
        let mut answers: Vec<(Job, Result<Answer>)> = Vec::with_capacity(results.len());
        for (mut job, result) in turn.jobs.into_iter().zip(results) {
            // A batch waits for no lock, so there a busy key is routine.
            let was_skipped = !turn.is_lone && result.as_ref().is_err_and(Error::is_busy);
            if was_skipped && job.note_skip(now) {
                self.retry_skipped(job, now);
            } else {
                self.release_key(&job, now);
                answers.push((job, result));
            }
        }
        if turn.is_probe
            && let Some(error) = self.health.error().cloned()
        {
            let has_given_up =
                |job: &Job| !job.outlasts_outages && now >= job.queued_at + OUTAGE_PATIENCE;
            for job in self.remove(has_given_up, now) {
                answers.push((job, Err(error.clone())));
            }
        }
        Finished { answers, health_change }
    }

    /// Ends a turn that was cut off. Its jobs queue again.
    pub fn cancel(&mut self, turn: Turn, now: Instant) {
        self.free(&turn);
        self.health.cancel_probe(now);
        for job in turn.jobs {
            self.lanes.retry_at(now, job);
        }
    }

    /// Takes out the waiting jobs that `should_remove` picks.
    pub fn remove(&mut self, should_remove: impl Fn(&Job) -> bool, now: Instant) -> Vec<Job> {
        let mut removed: Vec<Job> = Vec::new();
        for writes in self.writes.values_mut().filter(|writes| !writes.next.is_empty()) {
            let (gone, kept): (VecDeque<_>, _) =
                writes.next.drain(..).partition(|(_, job)| should_remove(job));
            writes.next = kept;
            removed.extend(gone.into_iter().map(|(_, job)| job));
        }
        for job in self.lanes.remove(should_remove) {
            self.release_key(&job, now);
            removed.push(job);
        }
        removed
    }

    /// How many batches in a row have found the key locked.
    pub fn skips(&self, key: &Key) -> u32 {
        self.writes.get(key).map_or(0, |writes| writes.skips)
    }

    /// Gives back the memory of a burst that is over.
    pub fn shrink_if_idle(&mut self) {
        if self.writes.is_empty() && self.lanes.len() == 0 {
            self.lanes = Lanes::default();
            self.writes = HashMap::new();
        }
    }

    fn ready_at(&self, lane: Lane, now: Instant) -> Option<Instant> {
        let ready_at = self.lanes.ready_at(lane, now).filter(|_| self.free_turns(lane) > 0)?;
        Some(self.health.next_probe_at().map_or(ready_at, |probe_at| probe_at.max(ready_at)))
    }

    /// Keys that may be unknown or stuck get half of the turns each, and never the last one.
    fn free_turns(&self, lane: Lane) -> usize {
        let calls = self.limits.max_calls();
        let [open, opening, retry] = self.turns;
        let free = calls.saturating_sub(open + opening + retry);
        if lane == Lane::Open {
            return free;
        }
        let within_half = calls.div_ceil(2).saturating_sub(self.turns[lane as usize]);
        let all_but_the_last = (calls - 1).max(1).saturating_sub(opening + retry);
        free.min(within_half).min(all_but_the_last)
    }

    /// Locked keys can hold up a third of the turns, which leaves some in every lane.
    fn has_free_lone_turn(&self) -> bool {
        self.lone_turns < self.limits.max_calls().div_ceil(3)
    }

    fn take_batch(&mut self, lane: Lane, now: Instant) -> Vec<Job> {
        // A key can lose every batch to a client that is nearer to the store. Alone, it waits for
        // the lock, or is advanced by a write that cannot lose.
        if lane == Lane::Retry
            && self.has_free_lone_turn()
            && self.free_turns(lane) > 1
            && let Some(job) = self.lanes.pop_longest_locked(now)
        {
            return self.if_wanted(job, now).into_iter().collect();
        }
        // A probe may hang, so it holds up one key. A refusal comes at once, and all should hear it.
        let may_hang = self.health.error().is_some_and(Error::is_retryable);
        let most = if may_hang { 1 } else { self.limits.max_batch_keys() };
        let mut jobs: Vec<Job> = Vec::new();
        while jobs.len() < most
            && let Some(job) = self.lanes.pop(lane, jobs.first(), now)
        {
            jobs.extend(self.if_wanted(job, now));
        }
        jobs
    }

    fn if_wanted(&mut self, job: Job, now: Instant) -> Option<Job> {
        if job.is_wanted() {
            return Some(job);
        }
        self.release_key(&job, now);
        None
    }

    fn start(&mut self, lane: Lane, jobs: Vec<Job>, now: Instant) -> Turn {
        let is_lone =
            matches!(&jobs[..], [job] if job.may_wait_for_a_lock()) && self.has_free_lone_turn();
        self.turns[lane as usize] += 1;
        self.lone_turns += usize::from(is_lone);
        self.health.start_probe(now);
        let is_probe = self.health.error().is_some();
        Turn {
            jobs,
            is_lone,
            limits: self.limits,
            lane,
            is_probe,
            answers_before: self.health.answers(),
        }
    }

    fn free(&mut self, turn: &Turn) {
        self.turns[turn.lane as usize] -= 1;
        self.lone_turns -= usize::from(turn.is_lone);
    }

    /// The store is away if every key of a turn met an error that could have met any key.
    fn judge_the_store(
        &mut self,
        turn: &Turn,
        results: &[Result<Answer>],
        now: Instant,
    ) -> Option<HealthChange> {
        let asked = || results.iter().filter(|result| !matches!(result, Ok(Answer::NotNeeded)));
        let is_away = asked().all(|result| result.as_ref().is_err_and(Error::blames_the_store));
        match asked().next() {
            None => {
                self.health.cancel_probe(now);
                None
            }
            Some(Err(error)) if is_away => {
                self.health.note_failure(error.clone(), turn.answers_before, now)
            }
            Some(_) => {
                if self.lanes.len() >= self.limits.max_batch_keys().max(self.limits.max_calls()) {
                    self.crowded_at = Some(now);
                }
                self.health.note_answer(now)
            }
        }
    }

    fn retry_skipped(&mut self, job: Job, now: Instant) {
        if let Some(writes) = self.writes.get_mut(&job.key).filter(|_| job.waits_for_its_key()) {
            writes.skips = job.skips;
        }
        self.lanes.retry_at(now + pause_after(job.skips), job);
    }

    /// Lets the next write to the key of a job that has ended into its lane.
    fn release_key(&mut self, ended: &Job, now: Instant) {
        if !ended.waits_for_its_key() {
            return;
        }
        let Some(writes) = self.writes.get_mut(&ended.key) else { return };
        writes.skips = 0;
        match writes.next.pop_front() {
            Some((lane, job)) => self.lanes.push(lane, job, now),
            None => _ = self.writes.remove(&ended.key),
        }
    }
}
