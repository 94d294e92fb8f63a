//! A store that is 20 ms away, has few connections, and can have its keys locked.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use leaf_core::{backend::*, *};
use tokio::time::sleep;

use crate::mock::{MS, SECOND};

pub const ROUND_TRIP: Duration = Duration::from_millis(20);
const LOCK_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Server {
    pub limits: Limits,
    pub failure: Option<ErrorKind>,
    pub is_silent: bool,
    pub locked: HashSet<Key>,
    /// Whether every key of a batch loses a race, which a lone reservation cannot.
    pub has_a_nearer_rival: bool,
    pub calls: usize,
    pub cancelled: usize,
    pub keys_asked: usize,
    pub in_flight: usize,
    pub most_in_flight: usize,
    pub most_waiting_for_locks: usize,
    waiting_for_locks: usize,
}

#[derive(Clone, Default)]
pub struct Distant {
    server: Arc<Mutex<Server>>,
    pub memory: MemoryStore,
}

pub fn name(number: usize) -> Key {
    Key::new(format!("key-{number}")).unwrap()
}

struct Call<'a>(&'a Distant, bool);

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let mut server = self.0.server();
        server.in_flight -= 1;
        server.cancelled += usize::from(!self.1);
    }
}

impl Distant {
    /// With `batch_keys` of 1 it has the limits of a store that knows nothing of batches.
    pub async fn with_keys(count: usize, batch_keys: usize) -> Self {
        let store = Self::default();
        if batch_keys > 1 {
            store.server().limits = Limits::default()
                .with_max_calls(6)
                .with_max_batch_keys(batch_keys)
                .with_own_timeout();
        }
        for number in 0..count {
            store.memory.create(&name(number), &NewKey::default()).await.unwrap();
        }
        store
    }

    pub fn server(&self) -> MutexGuard<'_, Server> {
        self.server.lock().unwrap()
    }

    async fn travel(&self, keys: usize) -> Result<()> {
        let (failure, is_silent) = {
            let mut server = self.server();
            assert!(keys <= server.limits.max_batch_keys());
            server.calls += 1;
            server.keys_asked += keys;
            server.in_flight += 1;
            server.most_in_flight = server.most_in_flight.max(server.in_flight);
            (server.failure, server.is_silent)
        };
        let mut call = Call(self, false);
        sleep(if is_silent {
            10 * SECOND
        } else if failure.is_some() {
            MS
        } else {
            ROUND_TRIP
        })
        .await;
        call.1 = true;
        let failure = failure.or(is_silent.then_some(ErrorKind::TimedOut));
        failure.map_or(Ok(()), |kind| Err(Error::new(kind, "the server's own words")))
    }

    async fn reserve_unless_locked(&self, request: &Request) -> Result<Reservation> {
        if self.server().locked.contains(request.key()) {
            return Err(Error::busy(request.key()));
        }
        self.memory.reserve(request).await
    }
}

#[async_trait]
impl SegmentStore for Distant {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        self.travel(1).await?;
        if self.server().locked.contains(request.key()) {
            {
                let mut server = self.server();
                server.waiting_for_locks += 1;
                server.most_waiting_for_locks =
                    server.most_waiting_for_locks.max(server.waiting_for_locks);
            }
            sleep(LOCK_WAIT).await;
            self.server().waiting_for_locks -= 1;
        }
        self.reserve_unless_locked(request).await
    }

    async fn reserve_many(&self, requests: &[Request]) -> BatchResult<Reservation> {
        self.travel(requests.len()).await?;
        if self.server().has_a_nearer_rival {
            return Ok(requests.iter().map(|request| Err(Error::busy(request.key()))).collect());
        }
        let each = requests.iter().map(|request| self.reserve_unless_locked(request));
        Ok(futures_util::future::join_all(each).await)
    }

    async fn create_many(&self, keys: &[(Key, NewKey)]) -> BatchResult<bool> {
        self.travel(keys.len()).await?;
        self.memory.create_many(keys).await
    }

    async fn get_many(&self, keys: &[Key]) -> BatchResult<Option<Counter>> {
        self.travel(keys.len()).await?;
        self.memory.get_many(keys).await
    }

    fn limits(&self) -> Limits {
        self.server().limits
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        self.memory.create(key, new).await
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        self.memory.get(key).await
    }

    async fn list(&self, request: &PageRequest) -> Result<Page> {
        self.memory.list(request).await
    }

    async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        self.memory.update(key, change).await
    }

    async fn audit(&self) -> Result<Audit> {
        self.memory.audit().await
    }
}
