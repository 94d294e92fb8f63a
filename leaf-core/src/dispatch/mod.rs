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
mod home;
mod job;
mod lanes;
mod ranges_log;
mod schedule;
mod worker;

use std::{sync::Arc, time::Duration};

use tokio::{runtime::Handle, sync::watch, time::Instant};

use self::{exchange::guarded, home::Home, job::Job, lanes::Placement, worker::Crew};
pub(crate) use self::{home::has_ended, job::Owner};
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
    home: Home,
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

    /// Links a key that is being opened, on the runtime that was `named` or else the current one.
    pub fn link(&self, named: Option<&Handle>) -> Result<Link> {
        let runtime = named.cloned().or_else(|| Handle::try_current().ok());
        let home = Home::new(runtime.ok_or_else(Error::no_runtime)?);
        Ok(Link { dispatcher: self.clone(), home, _counted: self.crew.keys.subscribe() })
    }

    /// Has `restart` called whenever a key moves to another runtime, because its own has ended.
    pub fn on_move(&self, restart: impl Fn(&Handle) + Send + Sync + 'static) {
        let _ = self.crew.on_move.set(Box::new(restart));
    }

    /// Closed while there are no keys. Holding it keeps neither the dispatcher nor its store.
    pub fn keys(&self) -> watch::Sender<()> {
        self.crew.keys.clone()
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
    /// Where the key's refills start.
    pub fn runtime(&self) -> Handle {
        self.home.get()
    }

    /// Queues the refill that the owner's buffer has just asked for.
    pub fn start_refill<O: Owner>(&self, owner: &Arc<O>) {
        let crew = &self.dispatcher.crew;
        if let (Some(runtime), Some(restart)) = (self.home.move_if_ended(), crew.on_move.get()) {
            restart(&runtime);
        }
        let runtime = self.runtime();
        let (placement, job) = (Placement::of(owner.buffer()), Job::new(owner, &runtime));
        let mut state = crew.lock();
        state.schedule.lanes.push(placement, job);
        crew.add_worker_if_needed(state, &runtime);
    }
}
