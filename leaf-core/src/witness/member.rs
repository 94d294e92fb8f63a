//! One store of a pair, with calls that give a result for each key, come what may.

use std::{
    fmt,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use crate::{
    Error, ErrorKind, Key, NewKey, Result,
    backend::{BatchResult, Counter, Request, Reservation, SegmentStore},
};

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
    pub(super) const BOTH: [Self; 2] = [Self::Primary, Self::Witness];

    pub(super) fn other(self) -> Self {
        if self == Self::Primary { Self::Witness } else { Self::Primary }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Primary { "the primary" } else { "the witness" })
    }
}

pub(super) struct Member {
    pub store: Box<dyn SegmentStore>,
    pub side: Side,
    pub healed: AtomicU64,
}

impl Member {
    pub fn new(store: impl SegmentStore, side: Side) -> Self {
        Self { store: Box::new(store), side, healed: AtomicU64::new(0) }
    }

    /// Counts and logs that this store had lost writes, or never had them, and is level again.
    pub fn note_healing(&self, key: &Key, found: Option<i64>, other_had: i64) {
        self.healed.fetch_add(1, Relaxed);
        let (key, side) = (key.as_str(), self.side);
        #[cfg(feature = "metrics")]
        {
            let store = if side == Side::Primary { "primary" } else { "witness" };
            metrics::counter!("leaf_healed_total", "store" => store).increment(1);
        }
        match found {
            Some(found) => {
                tracing::warn!(key, found, other_had, "{side} was behind, and is healed")
            }
            None => tracing::warn!(key, other_had, "{side} lacked a key, and is healed"),
        }
    }

    /// Both stores give the same messages for a bad counter, so the error must say which it was.
    pub fn blame(&self, error: Error) -> Error {
        match error.kind() {
            ErrorKind::UnknownKey | ErrorKind::CounterMovedBack => error,
            _ => error.within(self.side),
        }
    }

    pub async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        self.store.get(key).await.map_err(|error| self.blame(error))
    }

    pub async fn get_each(&self, keys: &[Key]) -> Vec<Result<Option<Counter>>> {
        match keys {
            [] => Vec::new(),
            _ => self.one_for_each(keys.len(), self.store.get_many(keys).await),
        }
    }

    pub async fn create_each(&self, keys: &[(Key, NewKey)]) -> Vec<Result<bool>> {
        match keys {
            [] => Vec::new(),
            _ => self.one_for_each(keys.len(), self.store.create_many(keys).await),
        }
    }

    /// Only a request that `is_lone` may wait for a lock.
    pub async fn reserve_each(
        &self,
        requests: &[Request],
        is_lone: bool,
    ) -> Vec<Result<Reservation>> {
        let batch = match requests {
            [] => return Vec::new(),
            [request] if is_lone => Ok(vec![self.store.reserve(request).await]),
            _ => self.store.reserve_many(requests).await,
        };
        self.one_for_each(requests.len(), batch)
    }

    fn one_for_each<T>(&self, count: usize, batch: BatchResult<T>) -> Vec<Result<T>> {
        let error = match batch {
            Ok(results) if results.len() == count => {
                return results
                    .into_iter()
                    .map(|it| it.map_err(|error| self.blame(error)))
                    .collect();
            }
            Ok(results) => Error::backend_fault(format!(
                "a batch of {count} keys with {} results",
                results.len()
            )),
            Err(error) => error,
        };
        let error = self.blame(error);
        (0..count).map(|_| Err(error.clone())).collect()
    }
}
