//! A store with a history guard, which takes part through public items alone.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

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
        let server = &mut *self.0.lock().unwrap();
        server.counters = counters;
        server.restores += 1;
        server.age = Duration::from_secs(age_in_seconds);
    }

    pub async fn next_id(&self, name: &str) -> i64 {
        self.get(&key(name)).await.unwrap().map_or(0, |counter| counter.next_id())
    }
}

#[async_trait]
impl SegmentStore for Guarded {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        self.check(request.ignores_history())?;
        if self.0.lock().unwrap().broken_key.as_ref() == Some(request.key()) {
            return Err(Error::invalid("a trigger refuses it"));
        }
        self.0.lock().unwrap().age = Duration::ZERO;
        self.counters().reserve(request).await
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        self.check(new.ignores_history())?;
        self.counters().create(key, new).await
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        self.counters().get(key).await
    }

    async fn list(&self, request: &PageRequest) -> Result<Page> {
        self.counters().list(request).await
    }

    async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        self.counters().update(key, change).await
    }

    async fn audit(&self) -> Result<Audit> {
        Ok(Audit::new("mock"))
    }

    async fn history(&self) -> Result<History> {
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
}

pub fn key(name: &str) -> Key {
    Key::new(name).unwrap()
}
