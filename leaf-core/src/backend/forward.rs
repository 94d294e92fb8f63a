use std::sync::Arc;

/// Implements [`SegmentStore`](crate::backend::SegmentStore) for a wrapper by handing every call to the store inside it. The
/// brackets hold the wrapper's generic parameters.
///
/// ```
/// # use leaf_core::{Allocator, MemoryStore};
/// struct ShopStore(MemoryStore);
///
/// leaf_core::forward_segment_store!([] ShopStore, |self| self.0);
///
/// let allocator = Allocator::new(ShopStore(MemoryStore::new()));
/// ```
///
/// A wrapper that watches reservations names two methods of its own, which take the place of
/// `reserve` and `reserve_many`:
///
/// ```
/// # use leaf_core::{MemoryStore, Result, backend::{BatchResult, Request, Reservation, SegmentStore}};
/// struct Chatty(MemoryStore);
///
/// impl Chatty {
///     async fn one(&self, request: &Request) -> Result<Reservation> {
///         println!("reserving from {}", request.key());
///         self.0.reserve(request).await
///     }
///
///     async fn many(&self, requests: &[Request]) -> BatchResult<Reservation> {
///         println!("reserving from {} keys", requests.len());
///         self.0.reserve_many(requests).await
///     }
/// }
///
/// leaf_core::forward_segment_store!([] Chatty, |self| self.0, reserve: one, reserve_many: many);
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! forward_segment_store {
    ([$($generics:tt)*] $wrapper:ty, |$this:ident| $inner:expr) => {
        $crate::forward_segment_store!(
            @all [$($generics)*] $wrapper, |$this| $inner, $inner, reserve, reserve_many
        );
    };
    (
        [$($generics:tt)*] $wrapper:ty, |$this:ident| $inner:expr,
        reserve: $one:ident, reserve_many: $many:ident $(,)?
    ) => {
        $crate::forward_segment_store!(
            @all [$($generics)*] $wrapper, |$this| $inner, $this, $one, $many
        );
    };
    (
        @all [$($generics:tt)*] $wrapper:ty, |$this:ident| $inner:expr,
        $reserver:expr, $one:ident, $many:ident
    ) => {
        const _: () = {
            use $crate::{Key, NewKey, Result, backend::*};

            #[async_trait]
            #[deny(clippy::missing_trait_methods)]
            impl<$($generics)*> SegmentStore for $wrapper {
                async fn reserve(&$this, request: &Request) -> Result<Reservation> {
                    $reserver.$one(request).await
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

                async fn reserve_many(&$this, requests: &[Request]) -> BatchResult<Reservation> {
                    $reserver.$many(requests).await
                }

                async fn create_many(&$this, keys: &[(Key, NewKey)]) -> BatchResult<bool> {
                    $inner.create_many(keys).await
                }

                async fn get_many(&$this, keys: &[Key]) -> BatchResult<Option<Counter>> {
                    $inner.get_many(keys).await
                }

                async fn neighbours(&$this) -> Result<Vec<Neighbour>> {
                    $inner.neighbours().await
                }

                fn limits(&$this) -> Limits {
                    $inner.limits()
                }
            }
        };
    };
}

forward_segment_store!([S: SegmentStore + ?Sized] Arc<S>, |self| (**self));
forward_segment_store!([S: SegmentStore + ?Sized] Box<S>, |self| (**self));
