//! The jobs that wait for a turn, in three lanes.

use std::collections::{BTreeMap, VecDeque};

use tokio::time::Instant;

use super::job::{Call, Job};

/// In order of priority.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Lane {
    /// Keys that have reserved before, and so are known to exist.
    Open,
    /// Keys that are being opened, and names that may be no keys at all.
    Opening,
    /// Calls that may well be stuck: their last try failed, or found the key locked.
    Retry,
}

impl Lane {
    pub(super) const ALL: [Self; 3] = [Self::Open, Self::Opening, Self::Retry];
}

#[derive(Default)]
pub(super) struct Lanes {
    open: VecDeque<Job>,
    /// The opening lane serves the keys that are furthest along first. If a key that has been
    /// read queued behind new ones, then under overload its caller would leave, and all of the
    /// store's work would be in vain.
    first_reservations: VecDeque<Job>,
    creations: VecDeque<Job>,
    reads: VecDeque<Job>,
    /// Reads whose callers have used half of their time. They are served only when no others
    /// wait, and the newest first, so that no turn is spent on callers who are about to give up.
    late_reads: VecDeque<Job>,
    /// By the time that they are due, and then by a serial number.
    retries: BTreeMap<(Instant, u64), Job>,
    retries_added: u64,
}

impl Lanes {
    pub fn push(&mut self, lane: Lane, job: Job, now: Instant) {
        match (lane, &job.call) {
            (Lane::Open, _) => self.open.push_back(job),
            (Lane::Opening, Call::Read) => self.reads.push_back(job),
            (Lane::Opening, Call::Create(_)) => self.creations.push_back(job),
            (Lane::Opening, _) => self.first_reservations.push_back(job),
            (Lane::Retry, _) => self.retry_at(now, job),
        }
    }

    pub fn retry_at(&mut self, due: Instant, job: Job) {
        self.retries_added += 1;
        self.retries.insert((due, self.retries_added), job);
    }

    pub fn len(&self) -> usize {
        self.open.len() + self.opening_len() + self.retries.len()
    }

    /// When the lane's first job can start. `None` if it is empty.
    pub fn ready_at(&self, lane: Lane, now: Instant) -> Option<Instant> {
        match lane {
            Lane::Open => (!self.open.is_empty()).then_some(now),
            Lane::Opening => (self.opening_len() > 0).then_some(now),
            Lane::Retry => self.retries.first_key_value().map(|((due, _), _)| *due),
        }
    }

    /// Takes the lane's next job that is ready, if it can share a batch with the `first`.
    pub fn pop(&mut self, lane: Lane, first: Option<&Job>, now: Instant) -> Option<Job> {
        let fits = |job: &mut Job| first.is_none_or(|first| first.can_share_a_batch_with(job));
        match lane {
            Lane::Open => self.open.pop_front_if(fits),
            Lane::Opening => {
                self.set_late_reads_aside(now);
                self.first_reservations
                    .pop_front_if(fits)
                    .or_else(|| self.creations.pop_front_if(fits))
                    .or_else(|| self.reads.pop_front_if(fits))
                    .or_else(|| self.late_reads.pop_back_if(fits))
            }
            Lane::Retry => {
                let mut due = self.retries.extract_if(..=(now, u64::MAX), |_, job| fits(job));
                due.next().map(|(_, job)| job)
            }
        }
    }

    /// Of the retries that are due and may wait for a lock, takes the one that has lost longest.
    pub fn pop_longest_locked(&mut self, now: Instant) -> Option<Job> {
        let (place, _) = self
            .retries
            .range(..=(now, u64::MAX))
            .filter(|(_, job)| job.locked_since.is_some() && job.may_wait_for_a_lock())
            .min_by_key(|(_, job)| job.locked_since)?;
        let place = *place;
        self.retries.remove(&place)
    }

    /// Takes out the jobs that `should_remove` picks.
    pub fn remove(&mut self, should_remove: impl Fn(&Job) -> bool) -> Vec<Job> {
        let retries = self.retries.extract_if(.., |_, job| should_remove(job));
        let mut removed: Vec<Job> = retries.map(|(_, job)| job).collect();
        let Self { open, first_reservations, creations, reads, late_reads, .. } = self;
        for jobs in [open, first_reservations, creations, reads, late_reads] {
            let (gone, kept): (VecDeque<Job>, _) = jobs.drain(..).partition(&should_remove);
            *jobs = kept;
            removed.extend(gone);
        }
        removed
    }

    pub fn any(&self) -> Option<&Job> {
        let Self { open, first_reservations, creations, reads, late_reads, retries, .. } = self;
        let queues = [open, first_reservations, creations, reads, late_reads];
        queues.into_iter().flatten().chain(retries.values()).next()
    }

    pub fn opening_len(&self) -> usize {
        let Self { first_reservations, creations, reads, late_reads, .. } = self;
        first_reservations.len() + creations.len() + reads.len() + late_reads.len()
    }

    fn set_late_reads_aside(&mut self, now: Instant) {
        while let Some(job) = self.reads.pop_front_if(|job| job.is_late(now)) {
            self.late_reads.push_back(job);
        }
        while self.late_reads.pop_front_if(|job| !job.is_wanted()).is_some() {}
    }
}
