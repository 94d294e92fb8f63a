use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use fastrand::Rng;
use leaf_core::{backend::*, *};
use tokio::time::{Instant, sleep};

/// After this long in calm weather, no hung attempt or backoff from before is left.
pub const SETTLING: Duration = Duration::from_secs(6);

#[derive(Clone, Copy, PartialEq)]
pub enum Weather {
    Calm,
    Stormy,
    Down,
}

struct Shared {
    rng: Rng,
    memory: MemoryStore,
    weather: Weather,
    since: Instant,
    faults: u64,
    nodes: u32,
    in_flight: HashSet<(u32, Key)>,
    /// The ranges whose replies reached each node.
    granted: HashMap<(u32, Key), Vec<Range<i64>>>,
}

/// One node's view of the store.
#[derive(Clone)]
pub struct SimStore {
    node: u32,
    shared: Arc<Mutex<Shared>>,
}

impl SimStore {
    pub fn new(rng: Rng) -> Self {
        let shared = Shared {
            rng,
            memory: MemoryStore::new(),
            weather: Weather::Calm,
            since: Instant::now(),
            faults: 0,
            nodes: 0,
            in_flight: HashSet::new(),
            granted: HashMap::new(),
        };
        Self { node: 0, shared: Arc::new(Mutex::new(shared)) }
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap()
    }

    pub fn next_node(&self) -> u32 {
        let mut shared = self.lock();
        shared.nodes += 1;
        shared.nodes
    }

    pub fn for_node(&self, node: u32) -> Self {
        Self { node, shared: self.shared.clone() }
    }

    pub fn set(&self, weather: Weather) {
        let mut shared = self.lock();
        if std::mem::replace(&mut shared.weather, weather) != weather {
            shared.since = Instant::now();
        }
    }

    /// Whether the store has answered in time ever since well before `instant`.
    pub fn was_calm_from(&self, instant: Instant) -> bool {
        let shared = self.lock();
        shared.weather == Weather::Calm
            && (shared.faults == 0 || shared.since + SETTLING <= instant)
    }

    pub fn faults(&self) -> u64 {
        self.lock().faults
    }

    pub fn memory(&self) -> MemoryStore {
        self.lock().memory.clone()
    }

    pub fn restore(&self, backup: MemoryStore) {
        self.lock().memory = backup;
    }

    pub fn was_granted(&self, node: u32, key: &Key, ids: &Range<i64>) -> bool {
        let shared = self.lock();
        let granted = shared.granted.get(&(node, key.clone())).into_iter().flatten();
        let covered =
            |range: &Range<i64>| (range.end.min(ids.end) - range.start.max(ids.start)).max(0);
        granted.map(covered).sum::<i64>() >= ids.end - ids.start
    }

    /// Runs `call` at some point between the request and the reply, or not at all.
    async fn misbehave<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let (before, after, fault) = {
            let mut shared = self.lock();
            let fault = match shared.weather {
                Weather::Calm => None,
                Weather::Stormy => Some(shared.rng.u8(..14)).filter(|fault| *fault < 7),
                Weather::Down => Some(shared.rng.u8(..2)),
            };
            shared.faults += u64::from(fault.is_some());
            let most = if fault == Some(6) { 4000 } else { 30 };
            let mut delay = || Duration::from_millis(shared.rng.u64(..most));
            (delay(), delay(), fault)
        };
        sleep(before).await;
        let result = if matches!(fault, Some(0..3)) { None } else { Some(call.await) };
        sleep(after).await;
        match fault {
            Some(0 | 3) => Err(Error::new(ErrorKind::Unavailable, "simulated")),
            Some(1 | 4) => std::future::pending().await,
            Some(2 | 5) => std::panic::resume_unwind(Box::new(())),
            _ => result.unwrap(),
        }
    }
}

struct InFlight<'a>(&'a SimStore, &'a Key);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.lock().in_flight.remove(&(self.0.node, self.1.clone()));
    }
}

#[async_trait]
impl SegmentStore for SimStore {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        let place = (self.node, request.key().clone());
        if !self.lock().in_flight.insert(place.clone()) {
            // Not a panic, which the allocator would take for the store's and retry.
            return Err(Error::new(ErrorKind::InvalidData, "two reservations are in flight"));
        }
        let _in_flight = InFlight(self, request.key());
        let reservation = self.misbehave(self.memory().reserve(request)).await?;
        self.lock().granted.entry(place).or_default().extend(reservation.range());
        Ok(reservation)
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        self.memory().create(key, new).await
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        self.misbehave(self.memory().get(key)).await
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
