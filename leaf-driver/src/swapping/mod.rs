//! A whole store, from a database that can read a value, swap it, and list.

mod batches;
mod json;
mod modify;
mod neighbours;
mod pace;
mod remembering;
mod store;

use leaf_core::{
    Key, Result,
    backend::{Audit, Finding, Limits, PageRequest, async_trait},
};

pub use self::store::SwapStore;

/// A database that holds bytes under keys, and can replace them on condition that they have not
/// changed. [`SwapStore`] makes a store of it, and has an example.
///
/// Only the first three methods are needed. A write must be durable before it is reported as done.
#[async_trait]
pub trait CompareAndSwap: Send + Sync + 'static {
    /// What the server compares, such as a revision or an ETag. It is `()` if the server compares
    /// the value itself.
    type Version: Clone + Send + Sync + 'static;

    /// Whether a swap is sure to fail if the key has been deleted or restored since its old value
    /// was seen, however long ago. If so, a write starts from the value last seen, and saves a read.
    const MAY_GUESS: bool = false;

    /// Whether [`swap_any`](Self::swap_any) tries all its swaps.
    const TRIES_MANY_VALUES: bool = false;

    /// The key's current value, never one from a cache or from a replica that lags.
    async fn read(&self, key: &Key) -> Result<Option<Stored<Self::Version>>>;

    /// Makes the write if its condition holds. After an unclear failure, give the error.
    async fn swap(&self, swap: &Swap<'_, Self::Version>) -> Result<Swapped<Self::Version>>;

    /// Up to the request's limit of values, in any order that stays the same.
    async fn list(&self, request: &PageRequest) -> Result<Listing>;

    /// What could make the server lose a write.
    async fn audit(&self) -> Result<Audit> {
        Ok(Audit::new("a compare-and-swap server").with(Finding::at_risk_without_a_witness(
            "this backend has no audit",
            "check that the server keeps every acknowledged write",
        )))
    }

    /// Reads as many keys as [`limits`](Self::limits) allows, and gives one answer for each.
    async fn read_many(&self, keys: &[&Key]) -> Result<Vec<Option<Stored<Self::Version>>>> {
        let mut found = Vec::new();
        for key in keys {
            found.push(self.read(key).await?);
        }
        Ok(found)
    }

    /// Makes each swap that it can, whatever becomes of the others. They are of different keys.
    async fn swap_many(
        &self,
        swaps: &[Swap<'_, Self::Version>],
    ) -> Result<Vec<Swapped<Self::Version>>> {
        let mut outcomes = Vec::new();
        for swap in swaps {
            outcomes.push(self.swap(swap).await?);
        }
        Ok(outcomes)
    }

    /// Makes whichever swap of one key fits its value, and gives that swap's index. Those after the
    /// first start from values that other clients are likely to have written.
    async fn swap_any(
        &self,
        swaps: &[Swap<'_, Self::Version>],
    ) -> Result<(usize, Swapped<Self::Version>)> {
        Ok((0, self.swap(&swaps[0]).await?))
    }

    /// Whether the server has counters under this `leaf_table`, which need not be the store's own.
    /// The store then refuses to start beside a table whose name differs only in its case.
    async fn has_counters_in(&self, _table: &str) -> Result<bool> {
        Ok(false)
    }

    /// As [`SegmentStore::limits`](leaf_core::backend::SegmentStore::limits).
    fn limits(&self) -> Limits {
        Limits::default()
    }
}

/// What a key holds.
#[derive(Clone, Debug)]
pub struct Stored<V> {
    /// A counter as JSON, on one line.
    pub value: Vec<u8>,
    /// What a swap of this value must compare.
    pub version: V,
}

/// A write with a condition.
#[derive(Debug)]
#[non_exhaustive]
pub struct Swap<'a, V> {
    /// The key to write.
    pub key: &'a Key,
    /// What the key must still hold, or `None` if it must be missing.
    pub old: Option<Stored<V>>,
    /// What it is to hold.
    pub new: Vec<u8>,
}

/// What became of a [`Swap`].
#[derive(Debug)]
pub enum Swapped<V> {
    /// It is written, and has this version.
    Done(V),
    /// The condition did not hold.
    Lost,
    /// The condition did not hold, because the key had this. It saves the read that follows `Lost`.
    Found(Option<Stored<V>>),
}

/// One page of a listing.
#[derive(Debug, Default)]
pub struct Listing {
    /// Each key, with its value.
    pub values: Vec<(Key, Vec<u8>)>,
    /// Any text from which the listing can go on, or `None` at its end.
    pub cursor: Option<String>,
}
