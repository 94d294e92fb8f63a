//! Two stores as one, which repeats no ID when either of them loses writes.

mod audit;
mod claim;
mod lag;
mod listing;
mod member;
mod pair;
mod rounds;

use std::{
    fmt, slice,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use futures_util::future::join;

use self::pair::{Pair, higher};
pub use self::{lag::Lag, member::Side};
use crate::{
    Error, Key, NewKey, Result,
    backend::{
        Audit, BatchResult, Change, Counter, Limits, Neighbour, Page, PageRequest, Request,
        Reservation, SegmentStore, async_trait,
    },
};

/// A store that gives a range only if two independent stores have both granted it.
///
/// A store that has lost nothing grants each ID once. So IDs stay unique through a restore, an
/// asynchronous failover or a split of either store, as long as the other kept its writes. The one
/// that is behind is raised by the next reservation, and nobody has to step in.
///
/// Both stores must answer, and they must not share a backup or a failover. One store given as
/// both fails its first reservation with `InvalidInput`. Clones are cheap and share the stores.
///
/// ```
/// # use leaf_core::{Allocator, MemoryStore, NewKey, WitnessedStore, backend::Side};
/// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
/// let witness = MemoryStore::new();
/// let allocator = Allocator::new(WitnessedStore::new(MemoryStore::new(), witness.clone()));
/// let orders = allocator.sequence_or_create("orders", NewKey::default()).await?;
/// assert_eq!(orders.next_id().await?, 1);
///
/// // The primary loses everything, and the program restarts.
/// let store = WitnessedStore::new(MemoryStore::new(), witness);
/// let orders = Allocator::new(store.clone()).sequence_or_create("orders", NewKey::default()).await?;
/// assert_eq!(orders.next_id().await?, 1001);
/// assert_eq!(store.healed(Side::Primary), 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct WitnessedStore {
    pair: Arc<Pair>,
}

impl WitnessedStore {
    /// Pairs two stores. Keys that only one of them has are copied to the other as they are used.
    pub fn new(primary: impl SegmentStore, witness: impl SegmentStore) -> Self {
        Self { pair: Arc::new(Pair::new(primary, witness)) }
    }

    /// How often this store has found a key behind or missing on that side, and has healed it.
    /// An ordinary race between two clients does not count.
    pub fn healed(&self, side: Side) -> u64 {
        self.pair.member(side).healed.load(Relaxed)
    }

    /// Compares each key on the two stores, and changes nothing. A key that differs is read again
    /// half a second later, so that a reservation under way is not taken for a lag. There is one
    /// result for each key, in order.
    ///
    /// ```
    /// # use leaf_core::{Key, MemoryStore, NewKey, WitnessedStore, backend::{SegmentStore, Side}};
    /// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
    /// let (primary, keys) = (MemoryStore::new(), [Key::new("orders")?]);
    /// primary.create(&keys[0], &NewKey::default().with_first_id(700)).await?;
    /// let store = WitnessedStore::new(primary, MemoryStore::new());
    ///
    /// let lag = store.lags(&keys).await.remove(0)?.expect("the witness lacks the key");
    /// assert_eq!((lag.side_behind(), lag.behind(), lag.ahead().next_id()), (Side::Witness, None, 700));
    /// lag.check_copyable()?;
    /// store.sync(&[lag]).await.remove(0)?;
    /// assert_eq!(store.lags(&keys).await.remove(0)?, None);
    /// # Ok(()) }
    /// ```
    pub async fn lags(&self, keys: &[Key]) -> Vec<Result<Option<Lag>>> {
        self.pair.lags(keys).await
    }

    /// Raises the store that is behind, for each of the [`lags`](Self::lags). A reservation does
    /// that too, but a key that nobody uses would stay low, and so be kept by one store alone.
    ///
    /// A counter that is retired, or at its column's limit, is not copied and gives `Exhausted`.
    /// There is one result for each lag, in order. Cancelling may leave some raised, and a repeat is safe.
    pub async fn sync(&self, lags: &[Lag]) -> Vec<Result<()>> {
        self.pair.level(lags).await
    }
}

fn only<T>(key: &Key, mut results: Vec<Result<T>>) -> Result<T> {
    results.pop().unwrap_or_else(|| Err(Error::busy(key)))
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl SegmentStore for WitnessedStore {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        only(request.key(), self.pair.reserve_each(slice::from_ref(request), true).await)
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        only(key, self.pair.create_each(&[(key.clone(), new.clone())]).await)
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        only(key, self.pair.read_both(slice::from_ref(key)).await).map(higher)
    }

    /// A key that the primary gains or loses during a listing can be missed, or be given twice.
    async fn list(&self, request: &PageRequest) -> Result<Page> {
        self.pair.list(request).await
    }

    async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        self.pair.update(key, change).await
    }

    async fn audit(&self) -> Result<Audit> {
        let Pair { primary, witness, .. } = &*self.pair;
        let (of_primary, of_witness) = join(primary.store.audit(), witness.store.audit()).await;
        Ok(audit::of_pair(
            &of_primary.map_err(|error| primary.blame(error))?,
            &of_witness.map_err(|error| witness.blame(error))?,
        ))
    }

    async fn reserve_many(&self, requests: &[Request]) -> BatchResult<Reservation> {
        Ok(self.pair.reserve_each(requests, false).await)
    }

    async fn create_many(&self, keys: &[(Key, NewKey)]) -> BatchResult<bool> {
        Ok(self.pair.create_each(keys).await)
    }

    async fn get_many(&self, keys: &[Key]) -> BatchResult<Option<Counter>> {
        Ok(self.pair.read_both(keys).await.into_iter().map(|both| both.map(higher)).collect())
    }

    /// Those of the primary.
    async fn neighbours(&self) -> Result<Vec<Neighbour>> {
        self.pair.primary.store.neighbours().await.map_err(|error| self.pair.primary.blame(error))
    }

    fn limits(&self) -> Limits {
        let (one, other) = (self.pair.primary.store.limits(), self.pair.witness.store.limits());
        let limits = Limits::default()
            .with_max_calls(one.max_calls().min(other.max_calls()))
            .with_max_batch_keys(one.max_batch_keys().min(other.max_batch_keys()));
        if one.has_own_timeout() && other.has_own_timeout() {
            limits.with_own_timeout()
        } else {
            limits
        }
    }
}

impl fmt::Debug for WitnessedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WitnessedStore").finish_non_exhaustive()
    }
}
