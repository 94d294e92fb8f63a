//! Two stores as one, which repeats no ID when either of them loses writes.
//!
//! All of it is written for one key, since each store has a queue in front of it that makes the
//! batches. `reserve.rs` has the argument, and the loop. `pausing.rs` has the one exception.
//!
//! A store's *guard* stops it when the *mark* that it keeps shows a restore or a failover. To *level*
//! a key is to raise its lower counter to the higher. A store *vouches* for the other if it has
//! granted every range that was issued, and so would refuse any that came again.

mod audit;
mod history;
mod lag;
mod listing;
mod member;
mod pair;
mod pausing;
mod records;
mod requirement;
mod reserve;
mod stage;
mod standing;
mod standstill;

use std::{
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::{join, join_all};

pub(crate) use self::requirement::{CHECK_INTERVAL, check_none_is_required, move_past_a_loss};
pub use self::{
    lag::Lag,
    member::Side,
    requirement::{WitnessRecord, WitnessState},
};
use self::{member::Member, pair::Pair, reserve::Attempt, stage::Phase};
use crate::{
    Key, NewKey, Result,
    backend::{
        Audit, BatchResult, Change, Counter, History, Limits, Neighbour, Page, PageRequest,
        Request, Reservation, SegmentStore, async_trait,
    },
    connect::IS_FOR_A_PAIR,
    queue::{IfLocked, StoreQueue},
};

/// A store that gives a range only if two independent stores have both granted it.
///
/// A store that has lost nothing grants each ID once. So IDs stay unique through a restore, an
/// asynchronous failover or a split of either store, as long as the other kept its writes. The one
/// that is behind is raised by the next reservation, and nobody has to step in.
///
/// Both stores must answer, unless the witness is [paused](Self::pause_witness), and they must not
/// share a backup or a failover. One store given as both fails its first reservation with
/// `InvalidInput`. Clones are cheap and share the stores.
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
    /// The same two stores, for a recovery after both were set back.
    ignoring_history: Arc<Pair>,
}

impl WitnessedStore {
    /// Pairs two stores. Keys that only one of them has are copied to the other as they are used.
    pub fn new(primary: impl SegmentStore, witness: impl SegmentStore) -> Self {
        let primary = Member::new(primary, Side::Primary);
        let witness = Member::new(witness, Side::Witness);
        let standing = Arc::default();
        let ignoring_history = Pair::new(
            primary.ignoring_history(),
            witness.ignoring_history(),
            Arc::clone(&standing),
        );
        let pair = Pair::new(primary, witness, standing);
        Self { pair: pair.into(), ignoring_history: ignoring_history.into() }
    }

    /// Connects to two stores at once, and pairs them. Unlike stores that were connected apart,
    /// these do not warn of the risks that a witness removes. Cancelling changes nothing.
    ///
    /// ```
    /// # use leaf_core::{Result, WitnessedStore, backend::{Backend, StoreBuilder}};
    /// async fn connect<S: Backend>(primary: &str, witness: &str) -> Result<WitnessedStore> {
    ///     let connect = |url: &str| StoreBuilder::<S>::new(url).connect();
    ///     WitnessedStore::connect(connect(primary), connect(witness)).await
    /// }
    /// ```
    ///
    /// # Errors
    /// The primary's failure to connect, or else the witness's.
    pub async fn connect<P: SegmentStore, W: SegmentStore>(
        primary: impl Future<Output = Result<P>>,
        witness: impl Future<Output = Result<W>>,
    ) -> Result<Self> {
        let (primary, witness) = IS_FOR_A_PAIR.scope((), join(primary, witness)).await;
        Ok(Self::new(primary?, witness.map_err(|error| error.within(Side::Witness))?))
    }

    /// The queue in front of one of the two stores. What is done through it, the other store does
    /// not see.
    pub fn queue(&self, side: Side) -> &StoreQueue {
        &self.pair.member(side).queue
    }

    /// How often this store has found that a side had lost writes to a key, and has healed it.
    ///
    /// A witness counts only if it is below where this process left it. One that is just below the
    /// primary is raised too, but it may be new, or some process may not have it yet.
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
        join_all(keys.iter().map(|key| self.pair.lag(key))).await
    }

    /// Raises the store that is behind, for each of the [`lags`](Self::lags). A reservation does
    /// that too, but a key that nobody uses would stay low, and so be kept by one store alone.
    ///
    /// A counter that is retired, or at its column's limit, is not copied and gives `Exhausted`.
    /// There is one result for each lag, in order. Cancelling may leave some raised, and a repeat is safe.
    pub async fn sync(&self, lags: &[Lag]) -> Vec<Result<()>> {
        let level =
            |lag| self.pair.despite_one_change(move || self.pair.level(lag, IfLocked::Wait));
        join_all(lags.iter().map(level)).await
    }

    /// If the [history](History) of one store has changed, levels every key on it, renews its mark,
    /// and gives its side. The pair does that in the background too, so this is for a program that
    /// is about to exit. Cancelling may leave some keys raised, and a repeat is safe.
    ///
    /// ```
    /// # use leaf_core::{MemoryStore, WitnessedStore};
    /// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
    /// let store = WitnessedStore::new(MemoryStore::new(), MemoryStore::new());
    /// assert_eq!(store.level_after_a_loss().await?, None);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// `CounterMovedBack` if neither store can vouch for the other, or a store's failure.
    pub async fn level_after_a_loss(&self) -> Result<Option<Side>> {
        self.pair.level_after_a_loss().await
    }

    /// Makes sure that the two are not one store under two names, which no URL can rule out. It
    /// skips an ID of this key on the primary, and looks whether the witness has moved too.
    ///
    /// ```
    /// # use leaf_core::{Key, MemoryStore, NewKey, WitnessedStore, backend::SegmentStore};
    /// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
    /// let (store, key) = (MemoryStore::new(), Key::new("orders")?);
    /// store.create(&key, &NewKey::default()).await?;
    /// assert!(WitnessedStore::new(store.clone(), store).check_distinct(&key).await.is_err());
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// `InvalidInput` if they are one, `Exhausted` if the key has no ID left, or a store's failure.
    pub async fn check_distinct(&self, key: &Key) -> Result<()> {
        self.pair.despite_one_change(|| self.pair.check_distinct(key)).await
    }

    /// Whether the primary requires this witness, and whether that is paused.
    ///
    /// # Errors
    /// `UnsafeStore` if the primary requires another witness, or a store's failure.
    pub async fn witness_state(&self) -> Result<WitnessState> {
        Ok(self.pair.look().await?.state())
    }

    /// [`witness_state`](Self::witness_state), which waits for the witness even during a pause. It
    /// thereby tells the witness of a pause that began while it was away.
    ///
    /// ```
    /// # use leaf_core::{*, backend::*};
    /// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
    /// let store = WitnessedStore::new(MemoryStore::new(), MemoryStore::new());
    /// store.require_witness().await?;
    /// assert_eq!(store.confirm_witness_state().await?, WitnessState::Required);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// `UnsafeStore` if the primary requires another witness, or either store's failure.
    pub async fn confirm_witness_state(&self) -> Result<WitnessState> {
        self.pair.confirm_state().await
    }

    /// Records in the primary that it has this witness, and says whether that is new. Within a
    /// minute, no process reserves there without it. Making the primary's first key does this too.
    /// [`WitnessRecord`] has an example, and undoes it. Cancelling is safe, and so is a repeat.
    ///
    /// # Errors
    /// `UnsafeStore` if the primary requires another witness, or a store's failure.
    pub async fn require_witness(&self) -> Result<bool> {
        self.pair.require_witness().await
    }

    /// Lets every process that has the witness reserve on the primary alone, so that the witness can
    /// be taken down. If the primary's guard sees a loss meanwhile, the pair stops.
    /// Cancelling is safe, and so is a repeat.
    ///
    /// It says whether the witness could be told. If not, then after a loss of the primary, only
    /// the processes that saw the pause know that the witness is behind.
    ///
    /// ```
    /// # use leaf_core::{*, backend::*};
    /// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
    /// let store = WitnessedStore::new(MemoryStore::new(), MemoryStore::new());
    /// store.require_witness().await?;
    /// assert!(store.pause_witness().await?);
    /// assert_eq!(store.witness_state().await?, WitnessState::Paused);
    /// assert!(store.resume_witness().await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// `InvalidInput` if the primary records no witness, `CounterMovedBack` if it has been set back,
    /// or its failure.
    pub async fn pause_witness(&self) -> Result<bool> {
        self.pair.pause().await
    }

    /// Ends a pause, and then levels the witness on every key. It says whether there was a pause to
    /// end. After a cancelled call the state is [`Resuming`](WitnessState::Resuming), until a repeat.
    ///
    /// # Errors
    /// `CounterMovedBack` if the primary was set back during the pause, `Exhausted` if a key is used up
    /// on the primary and so [cannot be copied](Lag::check_copyable), or a store's failure.
    pub async fn resume_witness(&self) -> Result<bool> {
        self.pair.resume().await
    }

    async fn reserve_as(&self, request: &Request, if_locked: IfLocked) -> Result<Reservation> {
        let pair = if request.ignores_history() { &self.ignoring_history } else { &self.pair };
        let attempt = Attempt::new(pair, request, if_locked);
        let on_both = async || {
            if request.ignores_history() {
                return attempt.reserve().await;
            }
            pair.while_vouched_for(attempt.reserve()).await
        };
        loop {
            if let Some(answer) = pair.unless_paused(pair.despite_one_change(on_both)).await? {
                return Ok(answer);
            }
            if let Some(answer) = Box::pin(pair.reserve_alone(request, if_locked)).await? {
                return Ok(answer);
            }
        }
    }

    /// Makes the first call, or during a pause the second.
    async fn both_or_alone<T>(
        &self,
        on_both: impl Future<Output = Result<T>>,
        on_primary: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        match self.pair.unless_paused(on_both).await? {
            Some(answer) => Ok(answer),
            None => on_primary.await.map_err(|error| self.pair.primary.blame(error)),
        }
    }

    fn primary(&self) -> &StoreQueue {
        &self.pair.primary.queue
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods)]
impl SegmentStore for WitnessedStore {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        self.reserve_as(request, IfLocked::Wait).await
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        let pair = if new.ignores_history() { &self.ignoring_history } else { &self.pair };
        let on_both = pair.despite_one_change(|| pair.create(key, new));
        match self.both_or_alone(on_both, self.primary().create(key, new)).await {
            // The pause may have ended, and then the witness can heal the primary.
            Err(error) if error.is_history_change() && self.pair.standing.is_paused() => {
                self.history().await?.check()?;
                pair.despite_one_change(|| pair.create(key, new)).await
            }
            created => created,
        }
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        // To those who use it, a pair is one store, which needs no further witness.
        if WitnessRecord::is_kept_in(key) {
            return Ok(None);
        }
        let on_both = async {
            let (primary, witness) = self.pair.read_both(key).await?;
            Ok(Pair::higher(primary, witness))
        };
        self.both_or_alone(on_both, self.primary().get(key)).await
    }

    /// A key that the primary gains or loses during a listing can be missed, or be given twice.
    async fn list(&self, request: &PageRequest) -> Result<Page> {
        self.both_or_alone(self.pair.list(request), self.pair.list_primary(request)).await
    }

    async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        let on_both = self.pair.despite_one_change(|| self.pair.update(key, change));
        self.both_or_alone(on_both, self.primary().update(key, change)).await
    }

    async fn audit(&self) -> Result<Audit> {
        let Pair { primary, witness, .. } = &*self.pair;
        let on_both = async {
            let (of_primary, of_witness) = join(primary.queue.audit(), witness.queue.audit()).await;
            Ok(audit::of_pair(
                &of_primary.map_err(|error| primary.blame(error))?,
                &of_witness.map_err(|error| witness.blame(error))?,
            ))
        };
        let on_primary = async { primary.queue.audit().await.map(audit::in_a_pause) };
        self.both_or_alone(on_both, on_primary).await
    }

    async fn reserve_many(&self, requests: &[Request]) -> BatchResult<Reservation> {
        Ok(join_all(requests.iter().map(|request| self.reserve_as(request, IfLocked::Fail))).await)
    }

    async fn create_many(&self, keys: &[(Key, NewKey)]) -> BatchResult<bool> {
        Ok(join_all(keys.iter().map(|(key, new)| self.create(key, new))).await)
    }

    async fn get_many(&self, keys: &[Key]) -> BatchResult<Option<Counter>> {
        Ok(join_all(keys.iter().map(|key| self.get(key))).await)
    }

    /// Those of the primary.
    async fn neighbours(&self) -> Result<Vec<Neighbour>> {
        let primary = &self.pair.primary;
        primary.queue.neighbours().await.map_err(|error| primary.blame(error))
    }

    /// The pair has stopped only if neither store can vouch for the other. If one can, this starts
    /// to level the other in the background.
    async fn history(&self) -> Result<History> {
        loop {
            if let Some(history) = self.pair.unless_paused(self.pair.history()).await? {
                return Ok(history);
            }
            if let Some(history) = self.pair.history_if_paused().await? {
                return Ok(history);
            }
        }
    }

    async fn renew_mark(&self) -> Result<()> {
        let Pair { primary, witness, standing, .. } = &*self.pair;
        let look = self.pair.look().await?;
        // A recovery goes by the higher of two counters, and a pause would go by the primary's.
        if !look.is_paused() {
            self.ignoring_history.level_keys(Side::Primary).await?;
        }
        // The backup can be from before stages that only the witness or a process knows.
        if look.highest.phase() != Phase::NoWitness {
            self.pair.record_on_primary(look.highest.past_a_loss(), look.primary_number).await?;
        }
        primary.queue.renew_mark().await.map_err(|error| primary.blame(error))?;
        if standing.is_paused() {
            return Ok(());
        }
        witness.queue.renew_mark().await.map_err(|error| witness.blame(error))?;
        // This gives the new stage to the witness.
        self.pair.look().await.map(drop)
    }

    /// The longer of the two times, which gives the larger margin.
    async fn time_since_last_write(&self) -> Result<Option<Duration>> {
        let on_both = async {
            let mut longest: Option<Duration> = None;
            for member in [&self.pair.primary, &self.pair.witness] {
                let time = member.queue.time_since_last_write().await;
                longest = longest.max(time.map_err(|error| member.blame(error))?);
            }
            Ok(longest)
        };
        self.both_or_alone(on_both, self.primary().time_since_last_write()).await
    }

    fn place(&self) -> Option<String> {
        self.primary().store().place()
    }

    /// Each key is a call of its own, so that none waits for another's races or healing. There
    /// are enough calls at once to fill both stores' batches.
    fn limits(&self) -> Limits {
        let primary = self.pair.primary.queue.store().limits();
        let witness = self.pair.witness.queue.store().limits();
        let keys_at_once = |limits: Limits| limits.max_calls() * limits.max_batch_keys();
        let narrowest = if self.pair.standing.is_paused() { primary } else { witness };
        let calls = 2 * keys_at_once(primary).min(keys_at_once(narrowest));
        let limits = Limits::default().with_max_calls(calls);
        if primary.has_own_timeout() && witness.has_own_timeout() {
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
