//! A store with a history guard, which takes part through public items alone.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::BoxFuture;
use leaf_core::{backend::*, *};

#[derive(Clone, Default)]
pub struct Guarded(pub Arc<Mutex<Server>>);

#[derive(Default)]
pub struct Server {
    pub counters: MemoryStore,
    restores: u32,
    mark: Option<u32>,
    /// How long ago it says that it was last written.
    pub age: Duration,
    pub broken_key: Option<Key>,
    /// Every call whose name starts with this fails in that way.
    pub failing: Option<(&'static str, ErrorKind)>,
    /// A listing leaves out Leaf's own records, which a backup needs too.
    keys: BTreeSet<Key>,
    trap: Option<(&'static str, BoxFuture<'static, ()>)>,
}

impl Guarded {
    fn counters(&self) -> MemoryStore {
        self.0.lock().unwrap().counters.clone()
    }

    pub fn state(&self) -> History {
        let server = self.0.lock().unwrap();
        match server.mark {
            None => History::Unmarked,
            Some(mark) if mark == server.restores => History::Intact,
            Some(_) => History::Changed(format!("it was restored {} times", server.restores)),
        }
    }

    fn check(&self, ignores_history: bool) -> Result<()> {
        if !ignores_history {
            self.state().check()?;
            let server = &mut *self.0.lock().unwrap();
            server.mark = Some(server.restores);
        }
        Ok(())
    }

    /// Leaves it with only these counters.
    pub async fn restore(&self, backup: &[(&str, i64)], age_in_seconds: u64) {
        let counters = MemoryStore::new();
        for (name, next_id) in backup {
            counters.create(&key(name), &NewKey::default().with_first_id(*next_id)).await.unwrap();
        }
        self.load_dump(counters);
        self.0.lock().unwrap().age = Duration::from_secs(age_in_seconds);
    }

    pub async fn backup(&self) -> MemoryStore {
        let backup = MemoryStore::new();
        let keys = self.0.lock().unwrap().keys.clone();
        for key in keys {
            if let Some(counter) = self.counters().get(&key).await.unwrap() {
                let new = NewKey::default().with_first_id(counter.next_id());
                backup.create(&key, &new).await.unwrap();
            }
        }
        backup
    }

    /// As a dump does, which the guard sees.
    pub fn load_dump(&self, backup: MemoryStore) {
        self.load_snapshot(backup);
        self.0.lock().unwrap().restores += 1;
    }

    /// As a snapshot of the disk does, which the guard cannot see.
    pub fn load_snapshot(&self, backup: MemoryStore) {
        self.0.lock().unwrap().counters = backup;
    }

    pub fn fail(&self, calls: &'static str, kind: ErrorKind) {
        self.0.lock().unwrap().failing = Some((calls, kind));
    }

    pub fn stop_failing(&self) {
        self.0.lock().unwrap().failing = None;
    }

    /// Runs the action once, ahead of the next call whose name starts with `call`.
    pub fn before(&self, call: &'static str, action: impl Future<Output = ()> + Send + 'static) {
        self.0.lock().unwrap().trap = Some((call, Box::pin(action)));
    }

    async fn enter(&self, call: String) -> Result<()> {
        let trap = self.0.lock().unwrap().trap.take_if(|(start, _)| call.starts_with(*start));
        if let Some((_, action)) = trap {
            action.await;
        }
        match self.0.lock().unwrap().failing {
            Some((start, kind)) if call.starts_with(start) => Err(Error::new(kind, call)),
            _ => Ok(()),
        }
    }

    pub async fn next_id(&self, name: &str) -> i64 {
        self.counters().get(&key(name)).await.unwrap().map_or(0, |counter| counter.next_id())
    }
}

#[async_trait]
impl SegmentStore for Guarded {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        let verb = if request.ignores_history() { "pass the guard for" } else { "reserve" };
        self.enter(format!("{verb} {}", request.key())).await?;
        self.check(request.ignores_history())?;
        if self.0.lock().unwrap().broken_key.as_ref() == Some(request.key()) {
            return Err(Error::invalid("a trigger refuses it"));
        }
        self.0.lock().unwrap().age = Duration::ZERO;
        self.counters().reserve(request).await
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        self.enter(format!("create {key}")).await?;
        self.check(new.ignores_history())?;
        self.0.lock().unwrap().keys.insert(key.clone());
        self.counters().create(key, new).await
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        self.enter(format!("get {key}")).await?;
        self.counters().get(key).await
    }

    async fn list(&self, request: &PageRequest) -> Result<Page> {
        self.enter("list".to_owned()).await?;
        self.counters().list(request).await
    }

    async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        self.counters().update(key, change).await
    }

    async fn audit(&self) -> Result<Audit> {
        Ok(Audit::new("mock"))
    }

    async fn history(&self) -> Result<History> {
        self.enter("history".to_owned()).await?;
        Ok(self.state())
    }

    async fn renew_mark(&self) -> Result<()> {
        let server = &mut *self.0.lock().unwrap();
        server.mark = Some(server.restores);
        Ok(())
    }

    async fn time_since_last_write(&self) -> Result<Option<Duration>> {
        Ok(Some(self.0.lock().unwrap().age))
    }

    fn place(&self) -> Option<String> {
        Some(format!("mock://{:p}", self.0))
    }
}

pub fn key(name: &str) -> Key {
    Key::new(name).unwrap()
}

/// A primary and its witness, which share the key `orders`.
#[derive(Clone, Default)]
pub struct Stores {
    pub primary: Guarded,
    pub witness: Guarded,
}

impl Stores {
    pub async fn with_orders() -> Self {
        let stores = Self::default();
        stores.process().create(&key("orders"), &NewKey::default()).await.unwrap();
        stores
    }

    /// A pair that remembers nothing.
    pub fn process(&self) -> WitnessedStore {
        WitnessedStore::new(self.primary.clone(), self.witness.clone())
    }
}

/// Reserves ten IDs of `orders` through a queue, and gives the first.
pub async fn take_ten(store: &(impl SegmentStore + Clone)) -> Result<i64> {
    let answer = StoreQueue::new(store.clone()).reserve(Request::new(key("orders"), 10)).await?;
    Ok(answer.range().unwrap().start)
}
