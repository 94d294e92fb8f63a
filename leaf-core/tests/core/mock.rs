use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use leaf_core::{backend::*, *};

pub const MS: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub enum Fault {
    Fail,
    LoseReply,
    Hang,
    Panic,
    Answer(Reservation),
}

#[derive(Default)]
pub struct Script {
    pub delay: Duration,
    /// For the next reservations, one each; after them, `always`.
    pub next: VecDeque<Fault>,
    pub always: Option<Fault>,
    pub fails_reads: bool,
    /// The key that is read in place of any other.
    pub misread_as: Option<Key>,
    pub sizes: Vec<u64>,
    pub in_flight: u32,
    pub most_in_flight: u32,
    pub memory: MemoryStore,
}

#[derive(Clone, Default)]
pub struct Mock(Arc<Mutex<Script>>);

impl Mock {
    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.0.lock().unwrap()
    }

    fn memory(&self) -> MemoryStore {
        self.script().memory.clone()
    }

    pub fn calls(&self) -> usize {
        self.script().sizes.len()
    }

    /// Replaces the data with a backup in which `k` is at `next_id`.
    pub async fn restore(&self, next_id: i64) {
        self.script().memory = MemoryStore::new();
        self.create(&key(), &NewKey::default().with_first_id(next_id)).await.unwrap();
    }

    pub async fn next_free(&self) -> i64 {
        self.get(&key()).await.unwrap().unwrap().next_id()
    }
}

pub fn key() -> Key {
    Key::new("k").unwrap()
}

pub async fn open(policy: Policy) -> (Mock, Sequence) {
    open_with(Options::default().policy(policy)).await
}

pub async fn open_with(options: Options) -> (Mock, Sequence) {
    let mock = Mock::default();
    let allocator = Allocator::new(mock.clone());
    (mock, allocator.sequence_or_create_with("k", NewKey::default(), options).await.unwrap())
}

pub fn kind<T: std::fmt::Debug>(result: Result<T>) -> ErrorKind {
    result.unwrap_err().kind()
}

/// With metrics, an allocator's sweeper runs for as long as it has an open key.
pub const TASKS_FOR_METRICS: usize = if cfg!(feature = "metrics") { 1 } else { 0 };

pub fn alive_tasks() -> usize {
    tokio::runtime::Handle::current().metrics().num_alive_tasks()
}

struct InFlight<'a>(&'a Mock);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.script().in_flight -= 1;
    }
}

#[async_trait]
impl SegmentStore for Mock {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        let (delay, fault) = {
            let mut script = self.script();
            script.sizes.push(request.size());
            script.in_flight += 1;
            script.most_in_flight = script.most_in_flight.max(script.in_flight);
            (script.delay, script.next.pop_front().or(script.always.clone()))
        };
        let _in_flight = InFlight(self);
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        let down =
            Error::new(ErrorKind::Unavailable, "the mock is down").with_source(std::fmt::Error);
        match fault {
            None => self.memory().reserve(request).await,
            Some(Fault::Fail) => Err(down),
            Some(Fault::LoseReply) => self.memory().reserve(request).await.and(Err(down)),
            Some(Fault::Hang) => std::future::pending().await,
            Some(Fault::Panic) => std::panic::resume_unwind(Box::new(())),
            Some(Fault::Answer(reservation)) => Ok(reservation),
        }
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        self.memory().create(key, new).await
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        if self.script().fails_reads {
            return Err(Error::new(ErrorKind::Unavailable, "the mock is down"));
        }
        let key = self.script().misread_as.clone().unwrap_or_else(|| key.clone());
        self.memory().get(&key).await
    }

    async fn list(&self, request: &PageRequest) -> Result<Page> {
        self.memory().list(request).await
    }

    async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        self.memory().update(key, change).await
    }

    async fn audit(&self) -> Result<Audit> {
        self.memory().audit().await
    }
}

#[async_trait]
impl Backend for Mock {
    const SCHEMES: &'static [&'static str] = &["mock"];

    async fn open(_: Config) -> Result<Self> {
        Ok(Self::default())
    }
}
