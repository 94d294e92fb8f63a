use std::{fmt, ops::Range, sync::Arc};

use super::{
    Sequence,
    engine::{Connect, Engine},
    per_process::PerProcess,
};
use crate::{NewKey, Options, Result, Stats, backend::SegmentStore};

/// Opens keys on one store, as [the async allocator](crate::Allocator) does. Clones are cheap and
/// share those keys.
///
/// ```
/// # use leaf_core::{MemoryStore, NewKey, Options, blocking};
/// let allocator = blocking::Allocator::connect(async || Ok(MemoryStore::new()))?;
/// assert!(!allocator.exists("seats")?);
/// let options = Options::default().ceiling(5000);
/// allocator.sequence_or_create_with("seats", NewKey::default(), options)?;
/// assert_eq!(allocator.sequence("seats")?.next_id()?, 1);
/// assert_eq!(allocator.reserve("seats", 10)?, 1001..1011);
/// assert_eq!(allocator.stats().len(), 1);
/// assert!(allocator.close("seats"));
/// # Ok::<(), leaf_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Allocator {
    inner: Arc<Inner>,
}

struct Inner {
    engine: PerProcess<Engine>,
    connect: Connect,
}

impl Allocator {
    /// Starts a thread, makes the store on it, and waits until that is done.
    ///
    /// The closure is kept, and called again in each forked child that uses the allocator. So it
    /// must own what it needs, as `move || SqliteStore::connect(url)` does, and make a new store.
    ///
    /// ```
    /// # use leaf_core::{MemoryStore, blocking};
    /// let allocator = blocking::Allocator::connect(async || Ok(MemoryStore::new()))?;
    /// assert!(!allocator.exists("orders")?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// The closure's, or `Unavailable` if no thread can be started.
    pub fn connect<S, F>(
        make_store: impl FnOnce() -> F + Clone + Send + Sync + 'static,
    ) -> Result<Self>
    where
        S: SegmentStore,
        F: Future<Output = Result<S>> + 'static,
    {
        Self::builder(make_store).connect()
    }

    pub(super) fn start(connect: Connect) -> Result<Self> {
        let engine = PerProcess::new(Engine::start(&connect, None)?);
        Ok(Self { inner: Arc::new(Inner { engine, connect }) })
    }

    /// Opens a key that exists. Later calls are a map look-up.
    ///
    /// # Errors
    /// As [`crate::Allocator::sequence`].
    pub fn sequence(&self, key: impl AsRef<str>) -> Result<Sequence> {
        self.handle(key.as_ref(), None, None)
    }

    /// Opens a key, creating it if the store does not have it.
    ///
    /// ```
    /// # use leaf_core::{MemoryStore, NewKey, blocking};
    /// # let allocator = blocking::Allocator::connect(async || Ok(MemoryStore::new()))?;
    /// let new = NewKey::default().with_first_id(5000);
    /// assert_eq!(allocator.sequence_or_create("orders", new)?.next_id()?, 5000);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// As [`crate::Allocator::sequence_or_create`].
    pub fn sequence_or_create(&self, key: impl AsRef<str>, new: NewKey) -> Result<Sequence> {
        self.handle(key.as_ref(), Some(new), None)
    }

    /// [`sequence`](Self::sequence), with options for this key.
    ///
    /// # Errors
    /// As [`crate::Allocator::sequence_with`].
    pub fn sequence_with(&self, key: impl AsRef<str>, options: Options) -> Result<Sequence> {
        self.handle(key.as_ref(), None, Some(options))
    }

    /// [`sequence_or_create`](Self::sequence_or_create), with options for this key.
    ///
    /// # Errors
    /// As [`crate::Allocator::sequence_or_create_with`].
    pub fn sequence_or_create_with(
        &self,
        key: impl AsRef<str>,
        new: NewKey,
        options: Options,
    ) -> Result<Sequence> {
        self.handle(key.as_ref(), Some(new), Some(options))
    }

    /// Reserves one contiguous, half-open range of `count` IDs straight from the store.
    ///
    /// # Errors
    /// As [`crate::Allocator::reserve`].
    pub fn reserve(&self, key: impl AsRef<str>, count: u64) -> Result<Range<i64>> {
        let key = key.as_ref().to_owned();
        let options = self.engine()?.inherited_options(&key);
        self.run(|allocator| async move { allocator.reserve_range(&key, count, options).await })
    }

    /// Whether the store has the key, or this allocator has it open.
    ///
    /// # Errors
    /// As [`crate::Allocator::exists`].
    pub fn exists(&self, key: impl AsRef<str>) -> Result<bool> {
        let key = key.as_ref().to_owned();
        self.run(|allocator| async move { allocator.exists(key).await })
    }

    /// [Forgets a key](crate::Allocator::close) as a restart would, and says whether it was open.
    pub fn close(&self, key: impl AsRef<str>) -> bool {
        self.inner.engine.get().is_some_and(|engine| {
            engine.forget_options(key.as_ref());
            engine.allocator.close(key)
        })
    }

    /// A snapshot of every key that is open in this process, in the order of their names.
    pub fn stats(&self) -> Vec<Stats> {
        self.inner.engine.get().map(|engine| engine.allocator.stats()).unwrap_or_default()
    }

    /// Runs async code on the allocator's thread, and waits for it. That is the way to the store,
    /// for listing, raising and auditing counters. The code must not block.
    ///
    /// ```
    /// # use leaf_core::{MemoryStore, blocking};
    /// # let allocator = blocking::Allocator::connect(async || Ok(MemoryStore::new()))?;
    /// let audit = allocator.run(async |allocator| allocator.store().audit().await)?;
    /// assert!(!audit.findings().is_empty());
    /// # Ok::<(), leaf_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// The call's own, or in a forked child the failure to connect.
    pub fn run<T, F>(&self, call: impl FnOnce(crate::Allocator) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        self.engine()?.run(call)
    }

    fn engine(&self) -> Result<&Engine> {
        self.inner.engine.get_or_make(|parent| Engine::start(&self.inner.connect, parent))
    }

    fn handle(&self, key: &str, new: Option<NewKey>, options: Option<Options>) -> Result<Sequence> {
        let sequence = self.open(key, new, options)?;
        Ok(Sequence::new(sequence, options.or(self.engine()?.options_of(key)), self.clone()))
    }

    pub(super) fn open(
        &self,
        key: &str,
        new: Option<NewKey>,
        options: Option<Options>,
    ) -> Result<crate::Sequence> {
        let engine = self.engine()?;
        let options = options.or(engine.inherited_options(key));
        let sequence = match engine.allocator.find_open(key, new.as_ref(), options)? {
            Some(sequence) => sequence,
            None => {
                let key = key.to_owned();
                engine.run(|allocator| async move { allocator.open(&key, new, options).await })?
            }
        };
        if let Some(options) = options {
            engine.remember_options(key, options);
        }
        Ok(sequence)
    }
}

impl fmt::Debug for Allocator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Allocator").finish_non_exhaustive()
    }
}
