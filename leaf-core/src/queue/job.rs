//! One call for one key, from when it is queued until it is answered.

use std::{mem::discriminant, time::Duration};

use tokio::{runtime::Handle, sync::oneshot, time::Instant};

use super::tuning::{BRIEF_LOCK_PATIENCE, LOCK_PATIENCE};
use crate::{
    Key, NewKey, Result,
    backend::{Change, Counter, Request, Reservation},
};

/// Makes a request when its turn comes, or gives `None` if nothing is needed any more. A buffer
/// sizes its request this late, since callers come and go while it waits.
pub(super) type Planner = Box<dyn Fn() -> Option<Request> + Send + Sync>;

pub(super) enum Call {
    Reserve(Planner, IfLocked),
    Create(Box<NewKey>),
    Read,
    Update(Change),
}

/// What a reservation does about a key that another client has locked.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum IfLocked {
    Wait,
    /// It is part of somebody's batch, whose other keys must not be held up.
    Fail,
}

pub(super) enum Answer {
    Reserved(Reservation),
    /// The planner made no request.
    NotNeeded,
    Created(bool),
    Read(Option<Counter>),
    Updated(Counter),
}

pub(super) struct Job {
    pub key: Key,
    pub call: Call,
    /// Whether it bypasses the store's guard, which is checked once for a whole batch.
    pub ignores_history: bool,
    pub reply: oneshot::Sender<Result<Answer>>,
    /// Where a worker can be started for it.
    pub runtime: Handle,
    /// How long its caller waits.
    pub timeout: Duration,
    /// Whether it stays queued for as long as the store is away.
    pub outlasts_outages: bool,
    pub queued_at: Instant,
    /// When a batch first found its key locked.
    pub locked_since: Option<Instant>,
    /// How many batches have found that.
    pub skips: u32,
}

impl Job {
    pub fn is_wanted(&self) -> bool {
        !self.reply.is_closed()
    }

    /// Whether its caller may well leave before a turn that starts now has ended.
    pub fn is_late(&self, now: Instant) -> bool {
        now > self.queued_at + self.timeout / 2
    }

    /// Whether it waits for earlier writes to its key, which it would otherwise race against.
    pub fn waits_for_its_key(&self) -> bool {
        matches!(self.call, Call::Reserve(_, IfLocked::Wait) | Call::Create(_))
    }

    /// One that ignores the store's history only skips IDs.
    pub fn leads_to_ids(&self) -> bool {
        matches!(self.call, Call::Reserve(..) | Call::Create(_)) && !self.ignores_history
    }

    pub fn may_wait_for_a_lock(&self) -> bool {
        matches!(self.call, Call::Reserve(_, IfLocked::Wait) | Call::Update(_))
    }

    pub fn can_share_a_batch_with(&self, other: &Self) -> bool {
        // A store has no batch of updates.
        discriminant(&self.call) == discriminant(&other.call)
            && self.ignores_history == other.ignores_history
            && !matches!(self.call, Call::Update(_))
    }

    /// Notes that a batch found the key locked, and says whether to try again.
    pub fn note_skip(&mut self, now: Instant) -> bool {
        let patience = match self.call {
            Call::Reserve(_, IfLocked::Fail) => BRIEF_LOCK_PATIENCE,
            _ => LOCK_PATIENCE,
        };
        self.skips += 1;
        now < *self.locked_since.get_or_insert(now) + patience
    }

    pub fn answer(self, result: Result<Answer>) {
        // If the caller has left, its range becomes a gap.
        let _ = self.reply.send(result);
    }
}
