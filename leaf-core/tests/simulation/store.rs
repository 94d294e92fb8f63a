use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use fastrand::Rng;
use futures_util::future::join_all;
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
    /// Calls that carried more than one key.
    batches: u64,
    nodes: u32,
    in_flight: HashSet<(u32, Key)>,
    granted: HashMap<(u32, Key), Vec<Grant>>,
}

/// A range whose reply reached its node, and when.
type Grant = (Range<i64>, Instant);

/// One node's view of the store.
#[derive(Clone)]
pub struct SimStore {
    node: u32,
    limits: Limits,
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
            batches: 0,
            nodes: 0,
            in_flight: HashSet::new(),
            granted: HashMap::new(),
        };
        Self { node: 0, limits: Limits::default(), shared: Arc::new(Mutex::new(shared)) }
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap()
    }

    pub fn next_node(&self) -> u32 {
        let mut shared = self.lock();
        shared.nodes += 1;
        shared.nodes
    }

    pub fn for_node(&self, node: u32, limits: Limits) -> Self {
        Self { node, limits, shared: self.shared.clone() }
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

    pub fn batches(&self) -> u64 {
        self.lock().batches
    }

    pub fn memory(&self) -> MemoryStore {
        self.lock().memory.clone()
    }

    pub fn restore(&self, backup: MemoryStore) {
        self.lock().memory = backup;
    }

    /// Whether the node was given all of `ids`, and at most `age` ago.
    pub fn was_granted(&self, node: u32, key: &Key, ids: &Range<i64>, age: Duration) -> bool {
        let shared = self.lock();
        let granted = shared.granted.get(&(node, key.clone())).into_iter().flatten();
        let covered =
            |(range, _): &Grant| (range.end.min(ids.end) - range.start.max(ids.start)).max(0);
        granted.filter(|(_, at)| at.elapsed() <= age).map(covered).sum::<i64>()
            >= ids.end - ids.start
    }

    fn note_grant(&self, key: &Key, reservation: &Reservation) {
        let grant = reservation.range().map(|range| (range, Instant::now()));
        self.lock().granted.entry((self.node, key.clone())).or_default().extend(grant);
    }

    /// Gives an error and no panic, which the allocator would take for the store's and retry.
    fn mark_in_flight<'a>(&'a self, key: &'a Key) -> Result<InFlight<'a>> {
        let is_only = self.lock().in_flight.insert((self.node, key.clone()));
        let overlap = || Error::new(ErrorKind::InvalidData, "two reservations are in flight");
        is_only.then(|| InFlight(self, key)).ok_or_else(overlap)
    }

    /// In a storm a batch finds some keys locked, and loses the answers for some.
    async fn reserve_in_batch(&self, request: &Request) -> Result<Reservation> {
        let fault = {
            let mut shared = self.lock();
            let fault = if shared.weather == Weather::Stormy { shared.rng.u8(..8) } else { 8 };
            shared.faults += u64::from(fault < 2);
            fault
        };
        match fault {
            0 => Err(Error::busy(request.key())),
            1 => self.memory().reserve(request).await.and(Err(unavailable())),
            _ => self.memory().reserve(request).await,
        }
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
            Some(0 | 3) => Err(unavailable()),
            Some(1 | 4) => std::future::pending().await,
            Some(2 | 5) => std::panic::resume_unwind(Box::new(())),
            _ => result.unwrap(),
        }
    }
}

fn unavailable() -> Error {
    Error::new(ErrorKind::Unavailable, "simulated")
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
        let _in_flight = self.mark_in_flight(request.key())?;
        let reservation = self.misbehave(self.memory().reserve(request)).await?;
        self.note_grant(request.key(), &reservation);
        Ok(reservation)
    }

    async fn reserve_many(&self, requests: &[Request]) -> BatchResult<Reservation> {
        let marks = requests.iter().map(|request| self.mark_in_flight(request.key()));
        let _in_flight = marks.collect::<Result<Vec<_>>>()?;
        self.lock().batches += u64::from(requests.len() > 1);
        let each = requests.iter().map(|request| self.reserve_in_batch(request));
        let answers = self.misbehave(async { Ok(join_all(each).await) }).await?;
        for (request, answer) in requests.iter().zip(&answers) {
            if let Ok(reservation) = &answer {
                self.note_grant(request.key(), reservation);
            }
        }
        Ok(answers)
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        self.misbehave(self.memory().create(key, new)).await
    }

    async fn create_many(&self, keys: &[(Key, NewKey)]) -> BatchResult<bool> {
        self.misbehave(self.memory().create_many(keys)).await
    }

    async fn get_many(&self, keys: &[Key]) -> BatchResult<Option<Counter>> {
        self.misbehave(self.memory().get_many(keys)).await
    }

    fn limits(&self) -> Limits {
        self.limits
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
