//! Every key's way to the store.
//!
//! If each key asked by itself, a thousand keys would queue for a few connections with their
//! deadlines running, and each call would get its connection just in time to be cancelled. So a
//! key that needs something becomes a [`Job`], and one schedule decides which jobs go next:
//!
//! - There are only as many *turns* at once as the store has room for. A turn takes whatever
//!   waits in one lane, as one batch. No timer gathers it, so a lone call starts at once.
//! - Open keys come first. Keys that are being opened, and keys that have just failed, each have
//!   a share of the turns, so they neither starve nor crowd out the others.
//! - While the store is away, one key at a time probes it, with backoff.

mod exchange;
mod health;
mod job;
mod lanes;
mod ranges_log;
mod schedule;
mod worker;

use std::{sync::Arc, time::Duration};

use tokio::{runtime::Handle, sync::watch, time::Instant};

pub(crate) use self::job::Owner;
use self::{exchange::guarded, job::Job, lanes::Placement, worker::Crew};
use crate::{
    Error, Key, Result,
    backend::{Counter, SegmentStore},
};

#[derive(Clone)]
pub(crate) struct Dispatcher {
    crew: Arc<Crew>,
}

/// One key's hold on the dispatcher.
pub(crate) struct Link {
    pub dispatcher: Dispatcher,
    /// The runtime that opened the key, where its refills start.
    pub runtime: Handle,
    _counted: watch::Receiver<()>,
}

/// Why a caller's turn did not come in time.
pub(crate) enum Delay {
    StoreIsAway(Error),
    Overloaded { keys_waiting: usize },
}

impl Dispatcher {
    pub fn new(store: Arc<dyn SegmentStore>) -> Self {
        Self { crew: Crew::new(store) }
    }

    pub fn store(&self) -> &Arc<dyn SegmentStore> {
        &self.crew.store
    }

    /// Links a key that is being opened on the current runtime.
    pub fn link(&self) -> Result<Link> {
        let runtime = Handle::try_current().map_err(|_| Error::no_runtime())?;
        Ok(Link { dispatcher: self.clone(), runtime, _counted: self.crew.keys.subscribe() })
    }

    /// Resolves once every key has been dropped.
    pub async fn no_keys_left(&self) {
        self.crew.keys.closed().await;
    }

    /// What held up a caller who has waited this long, if the fault was not with its own key.
    pub fn delay(&self, waited: Duration) -> Option<Delay> {
        let schedule = &self.crew.lock().schedule;
        let now = Instant::now();
        let wait = now.checked_sub(waited).unwrap_or(now)..now;
        let was_crowded = schedule.crowded_at.is_some_and(|at| at >= wait.start);
        let overloaded =
            was_crowded.then(|| Delay::Overloaded { keys_waiting: schedule.lanes.len() });
        schedule.health.error_during(&wait).cloned().map(Delay::StoreIsAway).or(overloaded)
    }

    /// Reads a counter out of turn. This is for an operator, and so is rare.
    pub async fn read_now(&self, key: &Key, timeout: Duration) -> Result<Counter> {
        Handle::try_current().map_err(|_| Error::no_runtime())?;
        guarded(Some(timeout), self.store().get(key)).await?.ok_or_else(|| Error::unknown_key(key))
    }
}

impl Link {
    /// Queues the refill that the owner's buffer has just asked for.
    pub fn start_refill<O: Owner>(&self, owner: &Arc<O>) {
        let (placement, job) = (Placement::of(owner.buffer()), Job::new(owner, &self.runtime));
        let crew = &self.dispatcher.crew;
        let mut state = crew.lock();
        state.schedule.lanes.push(placement, job);
        crew.add_worker_if_needed(state, &self.runtime);
    }
}
