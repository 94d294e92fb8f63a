use std::sync::Arc;

use super::{Audit, Change, Counter, Page, PageRequest, Request, Reservation, async_trait};
use crate::{Key, NewKey, Result};

/// A place that keeps one counter per key.
///
/// Every method speaks of the *next free ID*; a layout that stores something else converts.
/// Keys are compared byte for byte. Any call may be cancelled at any await point: its change
/// then happens whole or not at all, and later calls must still work.
///
/// There is no delete, because a deleted counter is how IDs get issued twice.
/// [`MemoryStore`](crate::MemoryStore) is the shortest whole implementation.
#[async_trait]
pub trait SegmentStore: Send + Sync + 'static {
    /// Advances the counter by the request's size, atomically and durably, and returns the range
    /// it passed over. With too little room it changes nothing and says how much is left.
    ///
    /// Uncontended success should take one round trip. It never creates a key.
    ///
    /// # Errors
    /// `UnknownKey`, or the store's failure. A failure may have consumed a range: never read the
    /// counter back and assume that the range is yours.
    async fn reserve(&self, request: &Request) -> Result<Reservation>;

    /// Creates the key if it is missing, and says whether this call did. It is safe to race, never
    /// alters an existing counter, and makes a table or index only if that is missing too.
    ///
    /// # Errors
    /// `InvalidInput` from [`NewKey::validate`], or the store's failure.
    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool>;

    /// Reads a counter, as of the latest reservation.
    ///
    /// # Errors
    /// `InvalidData` if what is stored is no counter, or the store's failure.
    async fn get(&self, key: &Key) -> Result<Option<Counter>>;

    /// Reads a page of counters. Following the cursors gives each key that existed throughout
    /// exactly once. Entries whose names are not valid keys are left out.
    ///
    /// # Errors
    /// As [`get`](Self::get).
    async fn list(&self, request: &PageRequest) -> Result<Page>;

    /// Raises the counter, never lowering it, or changes its stored step. Returns the result.
    ///
    /// # Errors
    /// `UnknownKey`, `InvalidInput` from [`Change::validate`] or for a change that the layout
    /// cannot hold, or the store's failure.
    async fn update(&self, key: &Key, change: &Change) -> Result<Counter>;

    /// Reports on the settings that durability rests on. One that cannot be read is *at risk*.
    ///
    /// # Errors
    /// The store's failure.
    async fn audit(&self) -> Result<Audit>;
}

/// Implements [`SegmentStore`] for a wrapper by handing each call to the store inside it.
/// A last argument replaces `reserve`.
#[doc(hidden)]
#[macro_export]
macro_rules! forward_segment_store {
    ([$($generics:tt)*] $wrapper:ty, |$this:ident| $inner:expr) => {
        $crate::forward_segment_store!(
            [$($generics)*] $wrapper, |$this| $inner, |request| $inner.reserve(request)
        );
    };
    ([$($generics:tt)*] $wrapper:ty, |$this:ident| $inner:expr, |$request:ident| $reserve:expr) => {
        const _: () = {
            use $crate::{Key, NewKey, Result, backend::*};

            #[async_trait]
            impl<$($generics)*> SegmentStore for $wrapper {
                async fn reserve(&$this, $request: &Request) -> Result<Reservation> {
                    $reserve.await
                }

                async fn create(&$this, key: &Key, new: &NewKey) -> Result<bool> {
                    $inner.create(key, new).await
                }

                async fn get(&$this, key: &Key) -> Result<Option<Counter>> {
                    $inner.get(key).await
                }

                async fn list(&$this, request: &PageRequest) -> Result<Page> {
                    $inner.list(request).await
                }

                async fn update(&$this, key: &Key, change: &Change) -> Result<Counter> {
                    $inner.update(key, change).await
                }

                async fn audit(&$this) -> Result<Audit> {
                    $inner.audit().await
                }
            }
        };
    };
}

forward_segment_store!([S: SegmentStore + ?Sized] Arc<S>, |self| (**self));
forward_segment_store!([S: SegmentStore + ?Sized] Box<S>, |self| (**self));
