//! The registry of open keys, and their options.

mod builder;
mod options;

use std::{
    collections::{HashMap, hash_map},
    fmt,
    ops::Range,
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use tokio::runtime::Handle;

pub use self::{builder::AllocatorBuilder, options::Options};
use crate::{
    Error, ErrorKind, Key, NewKey, Result, Sequence, Stats,
    backend::SegmentStore,
    buffer::{Buffer, Settings, Want},
    dispatch::guarded,
    sequence::{Shared, check_count, empty_reply},
};

/// Opens keys on one store and keeps them open. Clones are cheap and share those keys.
///
/// Keys are opened inside a tokio runtime with its timer on, and refill on that runtime. An open
/// that fails or is cancelled keeps nothing.
#[derive(Clone)]
pub struct Allocator {
    inner: Arc<Inner>,
}

struct Inner {
    store: Arc<dyn SegmentStore>,
    defaults: Settings,
    keys: RwLock<HashMap<Key, Entry>>,
}

struct Entry {
    sequence: Sequence,
    progress: Progress,
    /// Calls now opening the key. The last to fail removes an entry that got nowhere.
    openers: usize,
}

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Progress {
    Opening,
    /// Only `reserve` has used the key, so nothing is buffered.
    Reserved,
    Open,
}

impl Allocator {
    /// Makes an allocator with the default [`Options`].
    pub fn new(store: impl SegmentStore) -> Self {
        Self::with_settings(Arc::new(store), Settings::default())
    }

    fn with_settings(store: Arc<dyn SegmentStore>, defaults: Settings) -> Self {
        Self { inner: Arc::new(Inner { store, defaults, keys: RwLock::default() }) }
    }

    /// Opens a key that exists, reserving its first segment. Later calls are a map look-up.
    ///
    /// # Errors
    /// `UnknownKey`, `InvalidInput` for a bad name, or as [`Sequence::next_id`].
    pub async fn sequence(&self, key: impl AsRef<str>) -> Result<Sequence> {
        self.open(key.as_ref(), None).await
    }

    /// Opens a key, creating it if the store does not have it. If an open key vanishes later,
    /// that is an error and never a fresh start.
    ///
    /// Cancelling may leave the key created.
    ///
    /// # Errors
    /// `InvalidInput` for a bad name or [`NewKey`], `CounterMovedBack` if the key would start
    /// below the floor, or as [`Sequence::next_id`].
    pub async fn sequence_or_create(&self, key: impl AsRef<str>, new: NewKey) -> Result<Sequence> {
        self.open_or_create(key.as_ref(), new, None).await
    }

    /// [`sequence`](Self::sequence), with options for this key.
    ///
    /// # Errors
    /// Also `InvalidInput` if an option is out of range, or the key is open with other options.
    pub async fn sequence_with(&self, key: impl AsRef<str>, options: Options) -> Result<Sequence> {
        self.open(key.as_ref(), Some(options.over(self.inner.defaults)?)).await
    }

    /// [`sequence_or_create`](Self::sequence_or_create), with options for this key.
    ///
    /// # Errors
    /// Also `InvalidInput` if an option is out of range, or the key is open with other options.
    pub async fn sequence_or_create_with(
        &self,
        key: impl AsRef<str>,
        new: NewKey,
        options: Options,
    ) -> Result<Sequence> {
        self.open_or_create(key.as_ref(), new, Some(options.over(self.inner.defaults)?)).await
    }

    /// Reserves one contiguous, half-open range of `count` IDs straight from the store, for a
    /// bulk import or a remote client. It leaves the buffer and the measured rate alone.
    ///
    /// A key that is not open takes the allocator's defaults and keeps them, so open it first to
    /// give it options. Cancelling may leave a gap.
    ///
    /// # Errors
    /// `Exhausted` if the whole range does not fit, or as [`Sequence::next_ids`].
    pub async fn reserve(&self, key: impl AsRef<str>, count: u64) -> Result<Range<i64>> {
        check_count(count)?;
        let mut opener = Opener::enter(&self.inner, key.as_ref(), None)?;
        let ids = opener.sequence.shared.request(Want::Range(count)).await?;
        opener.reached = Progress::Reserved;
        ids.ranges().next().ok_or_else(empty_reply)
    }

    /// A snapshot of every open key, in the order of their names.
    pub fn stats(&self) -> Vec<Stats> {
        let keys = self.inner.read();
        let open = keys.values().filter(|entry| entry.progress > Progress::Opening);
        let sequences: Vec<Sequence> = open.map(|entry| entry.sequence.clone()).collect();
        drop(keys);
        let mut stats: Vec<Stats> = sequences.iter().map(Sequence::stats).collect();
        stats.sort_unstable_by(|a, b| a.key().cmp(b.key()));
        stats
    }

    /// The sequence of a key that this allocator has opened or reserved from. It never asks the
    /// store.
    pub fn opened(&self, key: impl AsRef<str>) -> Option<Sequence> {
        self.inner.find(key.as_ref(), Progress::Reserved)
    }

    /// The store, for listing, raising and auditing counters.
    pub fn store(&self) -> &Arc<dyn SegmentStore> {
        &self.inner.store
    }

    async fn open(&self, key: &str, settings: Option<Settings>) -> Result<Sequence> {
        if let Some(sequence) = self.inner.find(key, Progress::Open) {
            check_settings(&sequence, settings)?;
            return Ok(sequence);
        }
        let mut opener = Opener::enter(&self.inner, key, settings)?;
        opener.sequence.shared.request(Want::Open).await?;
        opener.reached = Progress::Open;
        Ok(opener.sequence.clone())
    }

    async fn open_or_create(
        &self,
        key: &str,
        new: NewKey,
        settings: Option<Settings>,
    ) -> Result<Sequence> {
        new.validate()?;
        let is_new =
            |error: &Error| error.kind() == ErrorKind::UnknownKey && self.opened(key).is_none();
        match self.open(key, settings).await {
            Err(error) if is_new(&error) => {}
            result => return result,
        }
        self.create(&Key::new(key)?, &new, settings.unwrap_or(self.inner.defaults)).await?;
        match self.open(key, settings).await {
            // This open shared a read that began before the key was created.
            Err(error) if is_new(&error) => self.open(key, settings).await,
            result => result,
        }
    }

    async fn create(&self, key: &Key, new: &NewKey, settings: Settings) -> Result<()> {
        let first_id = new.first_id();
        if first_id < settings.floor {
            return Err(Error::starts_below_floor(key, first_id, settings.floor));
        }
        if first_id > settings.ceiling {
            return Err(Error::invalid(format!(
                "the first ID, {first_id}, is above the ceiling, {}",
                settings.ceiling
            )));
        }
        guarded(settings.timeout, self.inner.store.create(key, new)).await.map(drop)
    }
}

impl Inner {
    fn find(&self, key: &str, least: Progress) -> Option<Sequence> {
        let keys = self.read();
        keys.get(key).filter(|entry| entry.progress >= least).map(|entry| entry.sequence.clone())
    }

    fn read(&self) -> RwLockReadGuard<'_, HashMap<Key, Entry>> {
        self.keys.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, HashMap<Key, Entry>> {
        self.keys.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Ignoring a second caller's ceiling or floor would break a promise made to it.
fn check_settings(sequence: &Sequence, wanted: Option<Settings>) -> Result<()> {
    if wanted.is_none_or(|wanted| wanted == sequence.shared.buffer.settings()) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "key {:?} is already open with other options: give them where it is first opened",
        sequence.key()
    )))
}

/// One call's hold on a key's entry, which lets racing opens share a buffer.
struct Opener<'a> {
    inner: &'a Inner,
    sequence: Sequence,
    reached: Progress,
}

impl<'a> Opener<'a> {
    fn enter(inner: &'a Inner, key: &str, settings: Option<Settings>) -> Result<Self> {
        let key = Key::new(key)?;
        let mut keys = inner.write();
        let entry = match keys.entry(key.clone()) {
            hash_map::Entry::Occupied(entry) => entry.into_mut(),
            hash_map::Entry::Vacant(place) => {
                let shared = Arc::new(Shared {
                    runtime: Handle::try_current().map_err(|_| Error::no_runtime())?,
                    buffer: Buffer::new(key, settings.unwrap_or(inner.defaults)),
                    store: Arc::clone(&inner.store),
                });
                let sequence = Sequence { shared };
                place.insert(Entry { sequence, progress: Progress::Opening, openers: 0 })
            }
        };
        check_settings(&entry.sequence, settings)?;
        entry.openers += 1;
        Ok(Self { inner, sequence: entry.sequence.clone(), reached: Progress::Opening })
    }
}

impl Drop for Opener<'_> {
    fn drop(&mut self) {
        let mut keys = self.inner.write();
        let Some(entry) = keys.get_mut(self.sequence.key()) else { return };
        entry.openers -= 1;
        entry.progress = entry.progress.max(self.reached);
        if entry.openers == 0 && entry.progress == Progress::Opening {
            keys.remove(self.sequence.key());
            // A burst of unknown names must not leave the map large.
            if keys.capacity() / 8 > keys.len() {
                keys.shrink_to_fit();
            }
        }
    }
}

impl fmt::Debug for Allocator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Allocator").field("defaults", &self.inner.defaults).finish_non_exhaustive()
    }
}
