//! Who asks the store next. No I/O happens here, and no clock is read.

use std::collections::{HashMap, hash_map::Entry};

use tokio::time::Instant;

use super::{
    health::{Health, News},
    job::Job,
    lanes::{Lane, Lanes, Placement},
};
use crate::{Error, Key, backend::Limits};

/// A lane that has been passed over this often goes next.
const MAX_PASSES: u32 = 3;

#[derive(Default)]
pub(super) struct Schedule {
    pub limits: Limits,
    pub lanes: Lanes,
    pub health: Health,
    /// The keys in the turns under way, each with the jobs that must wait for that turn. There
    /// are some if a key was closed, or given up on, and then opened again.
    in_flight: HashMap<Key, Vec<Job>>,
    /// By lane.
    turns: [usize; 3],
    passes: [u32; 3],
    lone_turns: usize,
    /// When a turn last ended with more waiting than the next could take.
    pub crowded_at: Option<Instant>,
}

/// The right to make one call to the store at a time, for a batch of keys.
pub(super) struct Turn {
    pub jobs: Vec<Job>,
    /// Whether its one key is reserved singly. That is faster, but may wait for a lock.
    pub is_lone: bool,
    pub limits: Limits,
    lane: Lane,
    answers_before: u64,
}

pub(super) enum Next {
    Turn(Turn),
    WaitUntil(Instant),
    /// Nothing can start before a job arrives or a turn ends.
    Nothing,
}

/// What a turn showed of the store.
pub(super) enum Verdict {
    NotAsked,
    Answered,
    Failed(Error),
}

impl Schedule {
    pub fn next(&mut self, now: Instant) -> Next {
        loop {
            let ready = Lane::ALL.map(|lane| self.ready_at(lane, now));
            let is_ready = |lane: &Lane| ready[*lane as usize].is_some_and(|at| at <= now);
            let candidates = || Lane::ALL.into_iter().filter(is_ready);
            let overdue = candidates().find(|lane| self.passes[*lane as usize] >= MAX_PASSES);
            let Some(lane) = overdue.or(candidates().next()) else {
                return ready.into_iter().flatten().min().map_or(Next::Nothing, Next::WaitUntil);
            };
            let jobs = self.take_batch(lane, now);
            if jobs.is_empty() {
                continue;
            }
            candidates().for_each(|passed| self.passes[passed as usize] += 1);
            self.passes[lane as usize] = 0;
            return Next::Turn(self.start(lane, jobs, now));
        }
    }

    /// Whether a job could start now or after a pause, without any turn having to end first.
    pub fn has_work(&self, now: Instant) -> bool {
        Lane::ALL.into_iter().any(|lane| self.ready_at(lane, now).is_some())
    }

    /// Ends a turn. Each of its jobs is queued again if it has a placement.
    pub fn finish(
        &mut self,
        turn: Turn,
        placements: Vec<Option<Placement>>,
        verdict: Verdict,
        now: Instant,
    ) -> Option<News> {
        self.turns[turn.lane as usize] -= 1;
        self.lone_turns -= usize::from(turn.is_lone);
        for (mut job, placement) in turn.jobs.into_iter().zip(placements) {
            for waiting in self.in_flight.remove(&job.key).into_iter().flatten() {
                self.lanes.push(Placement::Opening, waiting);
            }
            if let Some(placement) = placement {
                job.queued_at = now;
                self.lanes.push(placement, job);
            }
        }
        match verdict {
            Verdict::NotAsked => {
                self.health.cancel_probe(now);
                None
            }
            Verdict::Answered => {
                if self.lanes.len() >= self.limits.max_batch_keys().max(self.limits.max_calls()) {
                    self.crowded_at = Some(now);
                }
                self.health.note_answer(now)
            }
            Verdict::Failed(error) => self.health.note_failure(error, turn.answers_before, now),
        }
    }

    /// Gives back the memory of a burst that is over.
    pub fn shrink_if_idle(&mut self) {
        if self.in_flight.is_empty() && self.lanes.len() == 0 {
            (self.lanes, self.in_flight) = Default::default();
        }
    }

    fn ready_at(&self, lane: Lane, now: Instant) -> Option<Instant> {
        let ready_at = self.lanes.ready_at(lane, now).filter(|_| self.has_free_turn(lane))?;
        Some(self.health.next_probe_at().map_or(ready_at, |probe_at| probe_at.max(ready_at)))
    }

    /// Keys that may be unknown or stuck get half of the turns each, and never the last one.
    fn has_free_turn(&self, lane: Lane) -> bool {
        let (calls, [open, opening, retry]) = (self.limits.max_calls(), self.turns);
        let is_within_share =
            self.turns[lane as usize] < calls.div_ceil(2) && opening + retry < (calls - 1).max(1);
        open + opening + retry < calls && (lane == Lane::Open || is_within_share)
    }

    fn take_batch(&mut self, lane: Lane, now: Instant) -> Vec<Job> {
        // A probe may hang, so it holds up one key. A refusal comes at once, and all should hear it.
        let is_probe = self.health.error().is_some_and(Error::is_retryable);
        let most = if is_probe { 1 } else { self.limits.max_batch_keys() };
        let mut jobs: Vec<Job> = Vec::new();
        while jobs.len() < most
            && let Some(job) = self.lanes.pop(lane, now)
        {
            match self.in_flight.entry(job.key.clone()) {
                Entry::Occupied(waiting) => waiting.into_mut().push(job),
                Entry::Vacant(place) => {
                    place.insert(Vec::new());
                    jobs.push(job);
                }
            }
        }
        jobs
    }

    fn start(&mut self, lane: Lane, jobs: Vec<Job>, now: Instant) -> Turn {
        // Locked keys can hold up a third of the turns, which leaves some in every lane.
        let is_lone = jobs.len() == 1 && self.lone_turns < self.limits.max_calls().div_ceil(3);
        self.turns[lane as usize] += 1;
        self.lone_turns += usize::from(is_lone);
        self.health.start_probe(now);
        Turn { jobs, is_lone, limits: self.limits, lane, answers_before: self.health.answers() }
    }
}
