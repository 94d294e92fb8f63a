use std::{fmt, sync::Arc};

use super::{Allocator, per_process::PerProcess};
use crate::{Ids, Key, Options, Result, Stats};

/// The IDs of one key, as [the async sequence](crate::Sequence) has them. Clones are cheap and
/// share one buffer. It keeps the allocator's thread alive.
///
/// ```
/// # use leaf_core::{MemoryStore, NewKey, blocking};
/// # let allocator = blocking::Allocator::connect(async || Ok(MemoryStore::new()))?;
/// let orders = allocator.sequence_or_create("orders", NewKey::default())?;
/// assert_eq!(orders.next_id()?, 1);
/// assert_eq!(orders.try_next_id(), Some(2));
/// assert_eq!(Vec::from_iter(orders.next_ids(2)?), [3, 4]);
/// orders.discard();
/// assert_eq!(orders.next_id()?, 1001);
/// assert_eq!(orders.stats().key(), orders.key());
/// # Ok::<(), leaf_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Sequence {
    /// That of the process which made the handle. To a forked child it is empty.
    first: crate::Sequence,
    source: Arc<Source>,
}

/// What a forked child opens the key again from.
struct Source {
    sequence: PerProcess<crate::Sequence>,
    options: Option<Options>,
    allocator: Allocator,
}

/// A handle for one thread, which counts without atomics as [the async one](crate::Local) does.
///
/// ```
/// # use leaf_core::{MemoryStore, NewKey, blocking};
/// # let allocator = blocking::Allocator::connect(async || Ok(MemoryStore::new()))?;
/// let mut rows = allocator.sequence_or_create("rows", NewKey::default())?.local();
/// assert_eq!([rows.next_id()?, rows.next_id()?], [1, 2]);
/// # Ok::<(), leaf_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Local {
    local: crate::Local,
    /// Boxed, so that a miss does not take the handle's address.
    sequence: Box<Sequence>,
}

impl Sequence {
    pub(super) fn new(
        first: crate::Sequence,
        options: Option<Options>,
        allocator: Allocator,
    ) -> Self {
        let source = Source { sequence: PerProcess::new(first.clone()), options, allocator };
        Self { first, source: Arc::new(source) }
    }

    /// The key.
    pub fn key(&self) -> &Key {
        self.first.key()
    }

    /// Issues the next ID, waiting for the store only if the buffer is empty.
    ///
    /// ```
    /// # use leaf_core::{MemoryStore, NewKey, blocking};
    /// # let allocator = blocking::Allocator::connect(async || Ok(MemoryStore::new()))?;
    /// let orders = allocator.sequence_or_create("orders", NewKey::default())?;
    /// let other_thread = std::thread::scope(|scope| scope.spawn(|| orders.next_id()).join().unwrap())?;
    /// assert_eq!([other_thread, orders.next_id()?], [1, 2]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// As [`crate::Sequence::next_id`].
    #[inline]
    pub fn next_id(&self) -> Result<i64> {
        self.first.try_next_id().map_or_else(|| self.wait_for_id(), Ok)
    }

    /// Issues the next ID if one is in memory. Otherwise it sets off a refill and gives `None`.
    /// Only the first call in a forked child waits, while it connects.
    #[inline]
    pub fn try_next_id(&self) -> Option<i64> {
        self.first.try_next_id().or_else(|| self.current().ok()?.try_next_id())
    }

    /// Issues exactly `count` IDs.
    ///
    /// # Errors
    /// As [`crate::Sequence::next_ids`].
    pub fn next_ids(&self, count: u64) -> Result<Ids> {
        self.current()?.blocking_next_ids(count)
    }

    /// Makes a handle for one thread. Making one allocates, so keep it for many IDs.
    #[inline]
    pub fn local(&self) -> Local {
        Local { local: self.latest().local(), sequence: Box::new(self.clone()) }
    }

    /// [Drops the buffered IDs](crate::Sequence::discard), and keeps the key.
    pub fn discard(&self) {
        self.latest().discard();
    }

    /// Takes a snapshot of the buffer and its history in this process.
    pub fn stats(&self) -> Stats {
        self.latest().stats()
    }

    /// Restarts a sequence that `CounterMovedBack` stopped, once the counter has been raised.
    ///
    /// # Errors
    /// As [`crate::Sequence::resume`].
    pub fn resume(&self) -> Result<()> {
        let sequence = self.current()?.clone();
        self.source.allocator.run(|_| async move { sequence.resume().await })
    }

    #[cold]
    fn wait_for_id(&self) -> Result<i64> {
        self.current()?.blocking_next_id()
    }

    /// This process's own sequence. A child never creates the key, since it existed.
    fn current(&self) -> Result<&crate::Sequence> {
        let Source { sequence, options, allocator } = &*self.source;
        sequence.get_or_make(|_| allocator.open(self.key().as_str(), None, *options))
    }

    fn latest(&self) -> &crate::Sequence {
        self.source.sequence.get().unwrap_or(&self.first)
    }
}

impl Local {
    /// As [`Sequence::next_id`].
    ///
    /// # Errors
    /// As [`crate::Sequence::next_id`].
    #[inline]
    pub fn next_id(&mut self) -> Result<i64> {
        if let Some(id) = self.local.try_next_id() {
            return Ok(id);
        }
        let id = self.sequence.wait_for_id();
        if self.local.is_inherited() {
            self.local = self.sequence.latest().local();
        }
        id
    }
}

impl fmt::Debug for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.first.fmt(f)
    }
}
