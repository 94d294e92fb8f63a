//! The handles that callers draw IDs from.

mod chained;
mod link;
mod local;
mod next_id;
mod ranges_log;
mod refill;
mod request;
mod shared;
mod time_ordered;
mod waiter;

use std::{fmt, sync::Arc, time::Duration};

pub(crate) use self::{
    chained::Chain,
    link::{Link, Links},
    request::empty_reply,
    shared::Shared,
    time_ordered::Stamper,
};
pub use self::{
    chained::Chained,
    local::Local,
    time_ordered::{TimeFormat, TimeOrdered},
};
use self::{next_id::NextId, request::only_id};
use crate::{
    Error, Ids, Key, MAX_BATCH, Result, Stats,
    buffer::{Buffer, Settings, Want},
    key::check_up_to,
};

/// The IDs of one key. Clones are cheap and share one buffer.
///
/// IDs rise: a call that starts after another has ended gets a higher ID. There can be gaps.
///
/// ```
/// # use leaf_core::*;
/// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
/// # let allocator = Allocator::new(MemoryStore::new());
/// let orders = allocator.sequence_or_create("orders", NewKey::default()).await?;
/// let in_a_handler = orders.clone();
/// assert_eq!([orders.next_id().await?, in_a_handler.next_id().await?], [1, 2]);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Sequence {
    pub(crate) shared: Arc<Shared>,
}

impl Sequence {
    pub(crate) fn new(key: Key, settings: Settings, link: Link) -> Self {
        Self {
            shared: Arc::new(Shared {
                buffer: Buffer::new(key, settings),
                link,
                #[cfg(feature = "metrics")]
                reported: Default::default(),
            }),
        }
    }

    /// The key.
    pub fn key(&self) -> &Key {
        &self.shared.buffer.key
    }

    /// Issues the next ID, waiting for the store only if the buffer is empty.
    ///
    /// Cancelling is safe: at worst it leaves a gap, and a refill that the call set off goes on.
    ///
    /// ```
    /// # use leaf_core::*;
    /// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
    /// # let allocator = Allocator::new(MemoryStore::new());
    /// # let orders = allocator.sequence_or_create("orders", NewKey::default()).await?;
    /// assert_eq!(orders.next_id().await?, 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// `TimedOut` if the buffer stays empty until the deadline, `Exhausted` past the ceiling,
    /// `CounterMovedBack`, `Unavailable` with no runtime or in a forked child, or the store's own
    /// error if a retry cannot cure it, such as `UnknownKey`.
    #[inline]
    pub fn next_id(&self) -> impl Future<Output = Result<i64>> + Send + Sync + '_ {
        NextId::new(&self.shared)
    }

    /// Issues the next ID if one is in memory. Otherwise it sets off a refill and gives `None`.
    ///
    /// A task that spins on this must yield, or the refill may never get to run.
    ///
    /// ```
    /// # use leaf_core::*;
    /// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
    /// # let allocator = Allocator::new(MemoryStore::new());
    /// # let orders = allocator.sequence_or_create("orders", NewKey::default()).await?;
    /// assert_eq!(orders.try_next_id(), Some(1));
    /// # Ok(()) }
    /// ```
    #[inline]
    pub fn try_next_id(&self) -> Option<i64> {
        let Some(id) = self.shared.buffer.take_one() else {
            return self.shared.take_after_miss();
        };
        if self.shared.buffer.reaches_checkpoint(id) {
            self.shared.pass_checkpoint();
        }
        Some(id)
    }

    /// [`next_id`](Self::next_id) for a plain thread beside a running runtime.
    ///
    /// The deadline uses the OS clock. Called from async code it can block the refill's own
    /// thread, and then times out.
    ///
    /// ```
    /// # use leaf_core::*;
    /// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
    /// # let allocator = Allocator::new(MemoryStore::new());
    /// # let orders = allocator.sequence_or_create("orders", NewKey::default()).await?;
    /// let thread = std::thread::spawn(move || orders.blocking_next_id());
    /// assert_eq!(thread.join().unwrap()?, 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// As [`next_id`](Self::next_id).
    #[inline]
    pub fn blocking_next_id(&self) -> Result<i64> {
        match self.try_next_id() {
            Some(id) => Ok(id),
            None => only_id(self.shared.blocking_request(Want::Ids(1))?),
        }
    }

    /// Issues exactly `count` IDs. A call that fails or is cancelled leaves a gap.
    ///
    /// ```
    /// # use leaf_core::*;
    /// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
    /// # let allocator = Allocator::new(MemoryStore::new());
    /// # let orders = allocator.sequence_or_create("orders", NewKey::default()).await?;
    /// assert_eq!(Vec::from_iter(orders.next_ids(3).await?), [1, 2, 3]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// `InvalidInput` unless `count` is from 1 to [`MAX_BATCH`], or as [`next_id`](Self::next_id).
    pub async fn next_ids(&self, count: u64) -> Result<Ids> {
        check_count(count)?;
        self.shared.request(Want::Ids(count)).await
    }

    /// [`next_ids`](Self::next_ids) for a plain thread beside a running runtime.
    ///
    /// ```
    /// # use leaf_core::*;
    /// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
    /// # let allocator = Allocator::new(MemoryStore::new());
    /// # let orders = allocator.sequence_or_create("orders", NewKey::default()).await?;
    /// let thread = std::thread::spawn(move || orders.blocking_next_ids(3));
    /// assert_eq!(Vec::from_iter(thread.join().unwrap()?), [1, 2, 3]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// As [`next_ids`](Self::next_ids).
    pub fn blocking_next_ids(&self, count: u64) -> Result<Ids> {
        check_count(count)?;
        self.shared.blocking_request(Want::Ids(count))
    }

    /// Drops the buffered IDs and keeps the key, so that every later call gets an ID that was
    /// reserved after this one. That includes the calls of [`Local`] handles.
    ///
    /// Use it once a counter has been raised, or a snapshot of the machine has been resumed.
    ///
    /// ```
    /// # use leaf_core::{Allocator, MemoryStore, NewKey, backend::Change};
    /// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
    /// # let allocator = Allocator::new(MemoryStore::new());
    /// let orders = allocator.sequence_or_create("orders", NewKey::default()).await?;
    /// allocator.store().update(orders.key(), &Change::default().with_next_id(50_000)).await?;
    /// orders.discard();
    /// assert_eq!(orders.next_id().await?, 50_000);
    /// # Ok(()) }
    /// ```
    pub fn discard(&self) {
        self.shared.buffer.discard();
    }

    /// Says that nobody will draw from this key after `time`, as when a daily counter's day ends, so
    /// that [`Stats::headroom`] reads no more than is left of it. `None` takes that back.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use leaf_core::*;
    /// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
    /// # let allocator = Allocator::new(MemoryStore::new());
    /// let yesterday = allocator.sequence_or_create("orders@2026-12-24", NewKey::default()).await?;
    /// yesterday.end_headroom_in(Some(Duration::ZERO));
    /// assert_eq!(yesterday.stats().headroom(), Some(Duration::ZERO));
    /// # Ok(()) }
    /// ```
    #[doc(hidden)]
    pub fn end_headroom_in(&self, time: Option<Duration>) {
        self.shared.buffer.end_headroom_in(time);
    }

    /// Takes a snapshot of the buffer and its history.
    ///
    /// ```
    /// # use leaf_core::*;
    /// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
    /// # let allocator = Allocator::new(MemoryStore::new());
    /// # let orders = allocator.sequence_or_create("orders", NewKey::default()).await?;
    /// orders.next_ids(3).await?;
    /// assert_eq!((orders.stats().issued(), orders.stats().buffered()), (3, 997));
    /// # Ok(()) }
    /// ```
    pub fn stats(&self) -> Stats {
        self.shared.buffer.stats()
    }

    /// Restarts a sequence that `CounterMovedBack` stopped, once the counter has been raised to
    /// the mark that the error named. On a running sequence it does nothing.
    ///
    /// Cancelling leaves the sequence stopped.
    ///
    /// ```
    /// # use std::sync::Mutex;
    /// # use leaf_core::{*, backend::Change};
    /// # struct Restorable(&'static Mutex<MemoryStore>);
    /// # impl Restorable { fn now(&self) -> MemoryStore { self.0.lock().unwrap().clone() } }
    /// # forward_segment_store!([] Restorable, |self| self.now());
    /// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
    /// # let database: &Mutex<MemoryStore> = Box::leak(Box::default());
    /// # let allocator = Allocator::new(Restorable(database));
    /// # let orders = allocator.sequence_or_create("orders", NewKey::default()).await?;
    /// # *database.lock().unwrap() = MemoryStore::new();
    /// # allocator.queue().create(orders.key(), &NewKey::default()).await?;
    /// // The database was restored to when the counter was at 1.
    /// let error = orders.next_ids(5000).await.unwrap_err();
    /// assert_eq!(error.ids_at_risk(), Some(1..1001));
    ///
    /// allocator.queue().update(orders.key(), &Change::default().with_next_id(1_000_000)).await?;
    /// orders.resume().await?;
    /// assert_eq!(orders.next_id().await?, 1_000_000);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// `CounterMovedBack` while the counter is still too low, or the store's error.
    pub async fn resume(&self) -> Result<()> {
        let Shared { buffer, link, .. } = &*self.shared;
        if buffer.is_inherited() {
            return Err(Error::forked());
        }
        if !buffer.is_stopped() {
            return Ok(());
        }
        let queue = link.queue().with_timeout(buffer.settings().timeout);
        let counter =
            queue.get(&buffer.key).await?.ok_or_else(|| Error::unknown_key(&buffer.key))?;
        buffer.resume(counter.next_id())
    }
}

/// A forked child must not close the parent's connections, as the last handle would.
impl Drop for Sequence {
    fn drop(&mut self) {
        if self.shared.buffer.is_inherited() {
            std::mem::forget(Arc::clone(&self.shared));
        }
    }
}

impl fmt::Debug for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sequence").field(self.key()).finish()
    }
}

pub(crate) fn check_count(count: u64) -> Result<()> {
    check_up_to("the count", count, MAX_BATCH)
}
