//! The one queue in front of a store. Code above it is written for one key, and code below it for
//! a batch.
//!
//! If each caller asked the store by itself, a thousand keys would queue for a few connections with
//! their deadlines running, and each call would get its connection just in time to be cancelled.
//! So a call becomes a [`Job`], and one schedule decides which jobs go next:
//!
//! - There are only as many *turns* at once as the store has room for. A turn takes the jobs that
//!   wait in one lane, as one batch. No timer gathers it, so a lone call starts at once.
//! - Open keys come first. Keys that are being opened, and keys that have just failed, each have
//!   a share of the turns, so they neither starve nor crowd out the others.
//! - A key that a batch found locked is tried again, and in the end by itself.
//! - The store's timeout starts with the call, and not while a job queues. Under overload, callers
//!   who have used half of their time give way to newer ones, who will still be there for the answer.
//! - While the store is away, one job at a time probes it, with growing pauses.

mod batch;
mod delay;
mod health;
mod job;
mod lanes;
mod operator;
mod schedule;
mod tuning;
mod worker;

use std::{fmt, sync::Arc, time::Duration};

use tokio::{runtime::Handle, sync::oneshot, time::Instant};

pub(crate) use self::{
    delay::Wait,
    job::IfLocked,
    lanes::Lane,
    tuning::{MAX_TIMEOUT, pause_after},
};
use self::{
    job::{Answer, Call, Job},
    tuning::MIN_CALL_TIMEOUT,
    worker::Shared,
};
use crate::{
    Error, Key, NewKey, Result,
    backend::{Change, Counter, Request, Reservation, SegmentStore},
    fork::Origin,
};

/// The way to call a store for many keys at once. Clones are cheap and share the queue.
///
/// Each call is for one key, and the calls that wait together go to the store as one batch. The
/// queue keeps within the store's [limits](crate::backend::Limits), waits up to 3 seconds for a key
/// that another client has locked, and up to 5 for a store that is away. A cancelled call may
/// still take effect. Calls are made inside a tokio runtime.
///
/// ```
/// # use futures_util::future::try_join_all;
/// # use leaf_core::{Key, MemoryStore, NewKey, backend::{Request, StoreQueue}};
/// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
/// let queue = StoreQueue::new(MemoryStore::new());
/// let take_ten = async |tenant: u32| {
///     let key = Key::new(format!("orders/{tenant}"))?;
///     queue.create(&key, &NewKey::default()).await?;
///     queue.reserve(Request::new(key, 10)).await
/// };
/// let answers = try_join_all((0..1000).map(take_ten)).await?;
/// assert!(answers.iter().all(|answer| answer.range() == Some(1..11)));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct StoreQueue {
    shared: Arc<Shared>,
    origin: Origin,
    /// Where the store is called, if not on the caller's runtime.
    runtime: Option<Handle>,
    /// How long this handle's callers wait.
    timeout: Duration,
    caller: Caller,
    ignores_history: bool,
}

/// Who ends a wait.
#[derive(Clone, Copy, Eq, PartialEq)]
enum Caller {
    /// The store does, with its answer or by staying away.
    Plain,
    /// The handle's timeout does too.
    WithDeadline,
    /// Only the store's answer does. A buffer's own callers have their deadlines.
    Refill { has_just_failed: bool },
}

impl StoreQueue {
    /// Puts a queue in front of a store. An allocator has [its own](crate::Allocator::queue), and
    /// two queues for one store would not share its limits.
    pub fn new(store: impl SegmentStore) -> Self {
        Self::on_runtime(Arc::new(store), None)
    }

    pub(crate) fn on_runtime(store: Arc<dyn SegmentStore>, runtime: Option<Handle>) -> Self {
        Self::around(Shared::new(store, false), runtime)
    }

    pub(crate) fn in_a_pair(store: impl SegmentStore) -> Self {
        Self::around(Shared::new(Arc::new(store), true), None)
    }

    fn around(shared: Shared, runtime: Option<Handle>) -> Self {
        Self {
            shared: Arc::new(shared),
            origin: Origin::default(),
            runtime,
            timeout: MIN_CALL_TIMEOUT,
            caller: Caller::Plain,
            ignores_history: false,
        }
    }

    /// A handle to the same queue, whose calls fail with `TimedOut` and the reason after this long,
    /// or after a day at most.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        self.for_caller(Caller::WithDeadline, timeout)
    }

    /// A handle to the same queue, whose reservations and creations all
    /// [ignore the store's history](Request::ignoring_history).
    #[must_use]
    pub fn ignoring_history(&self) -> Self {
        let mut handle = self.clone();
        handle.ignores_history = true;
        handle
    }

    /// A handle for the refill of a buffer whose callers wait for `timeout`.
    pub(crate) fn for_refill(&self, runtime: Handle, timeout: Duration) -> Self {
        let mut handle = self.for_caller(Caller::Refill { has_just_failed: false }, timeout);
        handle.runtime = Some(runtime);
        handle
    }

    /// A refill whose last call failed goes in the lane for retries.
    pub(crate) fn set_has_just_failed(&mut self, has_just_failed: bool) {
        self.caller = Caller::Refill { has_just_failed };
    }

    fn for_caller(&self, caller: Caller, timeout: Duration) -> Self {
        let mut handle = self.clone();
        handle.caller = caller;
        handle.timeout = timeout.min(MAX_TIMEOUT);
        handle
    }

    /// Reserves a range.
    ///
    /// # Errors
    /// As [`SegmentStore::reserve`], or [`Error::busy`] if the key stays locked.
    pub async fn reserve(&self, request: Request) -> Result<Reservation> {
        self.reserve_as(request, IfLocked::Wait).await
    }

    /// [`reserve`](Self::reserve) for a key in somebody else's batch, which must wait for no lock.
    ///
    /// # Errors
    /// As [`SegmentStore::reserve`], or [`Error::busy`] if the key is locked.
    pub async fn reserve_unless_locked(&self, request: Request) -> Result<Reservation> {
        self.reserve_as(request, IfLocked::Fail).await
    }

    pub(crate) async fn reserve_as(
        &self,
        request: Request,
        if_locked: IfLocked,
    ) -> Result<Reservation> {
        let request = if self.ignores_history { request.ignoring_history() } else { request };
        let key = request.key().clone();
        let lane = if request.read_at().is_some() { Lane::Opening } else { Lane::Open };
        let ignores_history = request.ignores_history();
        let call = Call::Reserve(Box::new(move || Some(request.clone())), if_locked);
        match self.call_as(&key, lane, call, ignores_history).await? {
            Answer::Reserved(reservation) => Ok(reservation),
            _ => Err(wrong_answer()),
        }
    }

    /// Reserves what `plan` asks for when the turn comes, or gives `None` if that is nothing.
    pub(crate) async fn reserve_as_planned(
        &self,
        key: &Key,
        lane: Lane,
        plan: impl Fn() -> Option<Request> + Send + Sync + 'static,
    ) -> Result<Option<Reservation>> {
        match self.call(key, lane, Call::Reserve(Box::new(plan), IfLocked::Wait)).await? {
            Answer::Reserved(reservation) => Ok(Some(reservation)),
            _ => Ok(None),
        }
    }

    /// Creates the key if it is missing, and says whether this call did.
    ///
    /// # Errors
    /// As [`SegmentStore::create`].
    pub async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        new.validate()?;
        let new = if self.ignores_history { new.clone().ignoring_history() } else { new.clone() };
        let call = Call::Create(Box::new(new.clone()));
        match self.call_as(key, Lane::Opening, call, new.ignores_history()).await? {
            Answer::Created(is_new) => Ok(is_new),
            _ => Err(wrong_answer()),
        }
    }

    /// Reads a counter.
    ///
    /// # Errors
    /// As [`SegmentStore::get`].
    pub async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        match self.call(key, Lane::Opening, Call::Read).await? {
            Answer::Read(counter) => Ok(counter),
            _ => Err(wrong_answer()),
        }
    }

    /// Raises a counter or changes its step, and gives the result. Updates come in no batches.
    ///
    /// # Errors
    /// As [`SegmentStore::update`].
    pub async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        change.validate()?;
        // In this lane, because it may wait for a lock.
        match self.call(key, Lane::Retry, Call::Update(change.clone())).await? {
            Answer::Updated(counter) => Ok(counter),
            _ => Err(wrong_answer()),
        }
    }

    pub(crate) fn store(&self) -> &Arc<dyn SegmentStore> {
        &self.shared.store
    }

    /// Whether the store's last calls failed in a way that could have met any key.
    pub(crate) fn is_store_away(&self) -> bool {
        self.shared.lock().schedule.health.error().is_some()
    }

    /// How many calls are queued or under way.
    pub(crate) fn calls_waiting(&self) -> usize {
        self.shared.callers.receiver_count()
    }

    /// The error for a caller whose time has run out, with what held it up.
    pub(crate) fn timed_out(&self, wait: Wait<'_>) -> Error {
        wait.explain(&self.shared.lock().schedule, Instant::now())
    }

    /// The runtime that was named, or else the caller's.
    pub(crate) fn runtime(&self) -> Result<Handle> {
        self.origin.check()?;
        self.runtime.clone().or_else(|| Handle::try_current().ok()).ok_or_else(Error::no_runtime)
    }

    async fn call(&self, key: &Key, lane: Lane, call: Call) -> Result<Answer> {
        self.call_as(key, lane, call, false).await
    }

    async fn call_as(
        &self,
        key: &Key,
        lane: Lane,
        call: Call,
        ignores_history: bool,
    ) -> Result<Answer> {
        let runtime = self.runtime()?;
        let _counted = self.shared.callers.subscribe();
        let (reply, answer) = oneshot::channel();
        let now = Instant::now();
        let job = Job {
            key: key.clone(),
            call,
            ignores_history,
            reply,
            runtime: runtime.clone(),
            timeout: self.timeout,
            outlasts_outages: matches!(self.caller, Caller::Refill { .. }),
            queued_at: now,
            locked_since: None,
            skips: 0,
        };
        let is_retry = self.caller == Caller::Refill { has_just_failed: true };
        {
            let mut state = self.shared.lock();
            state.schedule.add(if is_retry { Lane::Retry } else { lane }, job, now);
            self.shared.add_worker_if_needed(state, &runtime, now);
        }
        let wait = Wait { key, wanted: "the counter", time: self.timeout, last_error: None };
        self.until_deadline(answer).await.ok_or_else(|| self.timed_out(wait))?
    }

    /// `None` if this handle has a deadline, and it passes.
    async fn until_deadline<T>(&self, answer: oneshot::Receiver<Result<T>>) -> Option<Result<T>> {
        let answer = match self.caller {
            Caller::WithDeadline => {
                // The timer is the named runtime's, since the caller's executor may have none.
                let timed = {
                    let _inside = self.runtime.as_ref().map(Handle::enter);
                    tokio::time::timeout(self.timeout, answer)
                };
                timed.await.ok()?
            }
            Caller::Plain | Caller::Refill { .. } => answer.await,
        };
        Some(answer.unwrap_or_else(|_| Err(Error::no_runtime())))
    }
}

fn wrong_answer() -> Error {
    Error::backend_fault("one kind of call with another kind's result".to_owned())
}

/// A forked child must not close the parent's connections.
impl Drop for StoreQueue {
    fn drop(&mut self) {
        if self.origin.is_an_ancestor() {
            std::mem::forget(self.clone());
        }
    }
}

impl fmt::Debug for StoreQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreQueue").finish_non_exhaustive()
    }
}
