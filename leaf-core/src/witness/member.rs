//! One store of a pair, behind its queue.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use crate::{
    Error, ErrorKind, Key, NewKey, Result,
    backend::{Change, Counter, History, Request, Reservation, SegmentStore},
    queue::{IfLocked, StoreQueue},
};

pub(super) const TARGET: &str = "leaf_core::witness";
/// With more calls waiting for a store than this, keys are being served in bulk.
const CROWD: usize = 256;

/// One of the two stores of a [`WitnessedStore`](crate::WitnessedStore).
///
/// This enum will not grow.
///
/// ```
/// assert_eq!(leaf_core::backend::Side::Witness.to_string(), "the witness");
/// ```
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Side {
    /// The store that says which range is next.
    Primary,
    /// The store that must grant the same range.
    Witness,
}

impl Side {
    /// `primary` or `witness`.
    pub fn name(self) -> &'static str {
        if self == Self::Primary { "primary" } else { "witness" }
    }

    pub(super) fn other(self) -> Self {
        if self == Self::Primary { Self::Witness } else { Self::Primary }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("the {}", self.name()))
    }
}

pub(super) struct Member {
    pub queue: StoreQueue,
    side: Side,
    pub healed: Arc<AtomicU64>,
    /// Whether calls bypass the store's guard, because the other store vouches for them.
    ignores_history: AtomicBool,
    times_bypassed: AtomicU64,
}

impl Member {
    pub fn new(store: impl SegmentStore, side: Side) -> Self {
        let queue = StoreQueue::in_a_pair(store);
        Self {
            queue,
            side,
            healed: Arc::default(),
            ignores_history: false.into(),
            times_bypassed: 0.into(),
        }
    }

    /// The same store, for calls that bypass its guard.
    pub fn ignoring_history(&self) -> Self {
        let healed = Arc::clone(&self.healed);
        Self {
            queue: self.queue.clone(),
            side: self.side,
            healed,
            ignores_history: true.into(),
            times_bypassed: 0.into(),
        }
    }

    pub fn ignores_history(&self) -> bool {
        self.ignores_history.load(Relaxed)
    }

    pub fn set_ignores_history(&self, ignores: bool) {
        self.ignores_history.store(ignores, Relaxed);
    }

    /// How many reservations have bypassed the guard.
    pub fn times_bypassed(&self) -> u64 {
        self.times_bypassed.load(Relaxed)
    }

    pub async fn reserve(&self, mut request: Request, if_locked: IfLocked) -> Result<Reservation> {
        if self.ignores_history() {
            self.times_bypassed.fetch_add(1, Relaxed);
            request = request.ignoring_history();
        }
        self.queue.reserve_as(request, if_locked).await.map_err(|error| self.blame(error))
    }

    pub async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        let new = if self.ignores_history() { new.clone().ignoring_history() } else { new.clone() };
        self.queue.create(key, &new).await.map_err(|error| self.blame(error))
    }

    pub async fn history(&self) -> Result<History> {
        self.queue.history().await.map_err(|error| self.blame(error))
    }

    pub async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        self.queue.get(key).await.map_err(|error| self.blame(error))
    }

    pub async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        self.queue.update(key, change).await.map_err(|error| self.blame(error))
    }

    pub fn is_crowded(&self) -> bool {
        self.queue.calls_waiting() > CROWD
    }

    /// Both stores give the same messages for a bad counter, so the error must say which it was.
    pub fn blame(&self, error: Error) -> Error {
        match error.kind() {
            ErrorKind::UnknownKey | ErrorKind::CounterMovedBack if !error.is_history_change() => {
                error
            }
            _ => error.within(self.side),
        }
    }

    /// Counts and logs that this store had lost writes, and is level again.
    pub fn note_healing(&self, key: &Key, found: Option<i64>, other_had: i64) {
        self.healed.fetch_add(1, Relaxed);
        let key = key.as_str();
        let side = self.side;
        #[cfg(feature = "metrics")]
        metrics::counter!(crate::figures::HEALED.name, "store" => side.name()).increment(1);
        match found {
            Some(found) => {
                tracing::warn!(target: TARGET, key, found, other_had, "{side} was behind, and is healed")
            }
            None => {
                tracing::warn!(target: TARGET, key, other_had, "{side} lacked a key, and is healed")
            }
        }
    }
}
