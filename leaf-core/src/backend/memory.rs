use std::{
    collections::BTreeMap,
    ops::Bound,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::{
    Error, Key, NewKey, Result,
    backend::{
        Audit, Change, Counter, Finding, Page, PageRequest, Request, Reservation, SegmentStore,
        async_trait,
    },
};

/// Counters in this process's memory, for tests. Clones share them, and they die with it.
///
/// ```
/// # use leaf_core::{*, backend::*};
/// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
/// let (store, key) = (MemoryStore::new(), Key::new("orders")?);
/// assert!(store.create(&key, &NewKey::default()).await?);
/// assert_eq!(store.reserve(&Request::new(key, 10)).await?.range(), Some(1..11));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct MemoryStore {
    counters: Arc<Mutex<BTreeMap<Key, Counter>>>,
}

impl MemoryStore {
    /// Makes an empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<Key, Counter>> {
        self.counters.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl SegmentStore for MemoryStore {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        let mut counters = self.lock();
        let key = request.key();
        let counter = counters.get_mut(key).ok_or_else(|| Error::unknown_key(key))?;
        let reservation = request.try_against(counter)?;
        if let Some(range) = reservation.range() {
            *counter = counter.clone().with_next_id(range.end);
        }
        Ok(reservation)
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        new.validate()?;
        let mut counters = self.lock();
        let missing = !counters.contains_key(key);
        if missing {
            counters.insert(key.clone(), Counter::starting(key, new));
        }
        Ok(missing)
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        Ok(self.lock().get(key).cloned())
    }

    async fn list(&self, request: &PageRequest) -> Result<Page> {
        let from = request.cursor().map_or(Bound::Unbounded, Bound::Excluded);
        let counters = self.lock();
        let rest = counters.range::<str, _>((from, Bound::Unbounded));
        let found = rest.take(request.limit()).map(|(_, counter)| counter.clone()).collect();
        Ok(Page::by_key(request, found))
    }

    async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        change.validate()?;
        let mut counters = self.lock();
        let counter = counters.get_mut(key).ok_or_else(|| Error::unknown_key(key))?;
        *counter = change.applied_to(counter.clone());
        Ok(counter.clone())
    }

    async fn audit(&self) -> Result<Audit> {
        Ok(Audit::new("memory").with(Finding::unsafe_because(
            "the counters die with this process",
            "use a database for IDs that must outlive it",
        )))
    }
}
