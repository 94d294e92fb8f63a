//! The jobs that wait for a turn, in three queues.

use std::collections::{BTreeMap, VecDeque};

use tokio::time::Instant;

use super::job::Job;
use crate::buffer::Buffer;

/// In order of priority.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Lane {
    /// Keys that have reserved before, and so are known to exist.
    Open,
    /// Keys that are being opened, and names that may be no keys at all.
    Opening,
    /// Keys whose last try failed, or found them locked.
    Retry,
}

impl Lane {
    pub const ALL: [Self; 3] = [Self::Open, Self::Opening, Self::Retry];
}

/// Where a job is to wait.
#[derive(Clone, Copy)]
pub(super) enum Placement {
    Open,
    Opening,
    RetryAt(Instant),
}

impl Placement {
    /// Where a key waits that has not just failed.
    pub fn of(buffer: &Buffer) -> Self {
        if buffer.has_reserved() { Self::Open } else { Self::Opening }
    }
}

#[derive(Default)]
pub(super) struct Lanes {
    open: VecDeque<Job>,
    opening: VecDeque<Job>,
    /// Opening keys that are served only when no others wait. Under overload a plain queue would
    /// spend every turn on callers who are about to give up.
    late: VecDeque<Job>,
    /// By the time that they are due, and then by a serial number.
    retries: BTreeMap<(Instant, u64), Job>,
    retries_added: u64,
}

impl Lanes {
    pub fn push(&mut self, placement: Placement, job: Job) {
        match placement {
            Placement::Open => self.open.push_back(job),
            Placement::Opening => self.opening.push_back(job),
            Placement::RetryAt(due) => {
                self.retries_added += 1;
                self.retries.insert((due, self.retries_added), job);
            }
        }
    }

    pub fn len(&self) -> usize {
        self.open.len() + self.opening.len() + self.late.len() + self.retries.len()
    }

    /// When the lane's first job can start. `None` if it is empty.
    pub fn ready_at(&self, lane: Lane, now: Instant) -> Option<Instant> {
        match lane {
            Lane::Open => (!self.open.is_empty()).then_some(now),
            Lane::Opening => (self.opening.len() + self.late.len() > 0).then_some(now),
            Lane::Retry => self.retries.first_key_value().map(|((due, _), _)| *due),
        }
    }

    /// The lane's next job that is ready and still wanted.
    pub fn pop(&mut self, lane: Lane, now: Instant) -> Option<Job> {
        let mut jobs = std::iter::from_fn(|| match lane {
            Lane::Open => self.open.pop_front(),
            Lane::Opening => self.pop_opening(now),
            Lane::Retry => {
                let first = self.retries.first_entry().filter(|first| first.key().0 <= now);
                first.map(|first| first.remove())
            }
        });
        jobs.find(Job::is_wanted)
    }

    fn pop_opening(&mut self, now: Instant) -> Option<Job> {
        while let Some(job) = self.opening.pop_front_if(|job| job.is_late(now)) {
            self.late.push_back(job);
        }
        while self.late.pop_front_if(|job| !job.is_wanted()).is_some() {}
        // Of the late ones, the last has the most time left.
        self.opening.pop_front().or_else(|| self.late.pop_back())
    }

    /// Takes out the jobs that `should_remove` picks.
    pub fn remove(&mut self, should_remove: impl Fn(&Job) -> bool) -> Vec<Job> {
        let retries = self.retries.extract_if(.., |_, job| should_remove(job));
        let mut removed: Vec<Job> = retries.map(|(_, job)| job).collect();
        for queue in [&mut self.open, &mut self.opening, &mut self.late] {
            let (gone, kept): (VecDeque<Job>, _) = queue.drain(..).partition(&should_remove);
            *queue = kept;
            removed.extend(gone);
        }
        removed
    }

    pub fn any(&self) -> Option<&Job> {
        let queues = [&self.open, &self.opening, &self.late];
        queues.into_iter().flatten().chain(self.retries.values()).next()
    }
}
