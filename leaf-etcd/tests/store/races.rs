//! Clients that race for one key. The tests count tries, and not time.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use leaf_etcd::{
    EtcdStore, Key,
    backend::{Change, SegmentStore},
};
use leaf_testkit::{
    Ledger,
    faults::Proxy,
    new_counter,
    servers::{Database, shared_url},
    take, with_options,
};
use tokio::task::JoinSet;

/// So many round trips of 20 ms fit in an allocator's default timeout.
const TRIES_IN_TIME: u64 = 250;

/// A client that is 20 ms from the server.
struct Distant {
    store: EtcdStore,
    proxy: Proxy,
}

impl Distant {
    async fn connect() -> Self {
        let proxy = Proxy::start(&shared_url(Database::Etcd)).unwrap();
        let url = with_options(proxy.url(), "leaf_timeout_ms=20000");
        let store = EtcdStore::connect(url).await.unwrap();
        proxy.set_delay(Duration::from_millis(20));
        Self { store, proxy }
    }

    /// Reserves a range, and says how many round trips that took.
    async fn tries_to_take(&self, key: &Key, size: u64, ledger: &Ledger) -> u64 {
        let before = self.proxy.round_trips();
        ledger.record(take(&self.store, key, size).await).expect("no repeat");
        self.proxy.round_trips() - before
    }
}

/// Has a distant client for each size take that many IDs `rounds` times without a pause. Gives the
/// round trips of every reservation.
async fn race(sizes: impl Iterator<Item = u64>, rounds: usize) -> Vec<u64> {
    let store = crate::connect().await;
    let key = new_counter(&store, 1, 1).await;
    let ledger = Arc::new(Ledger::default());
    let mut clients = Vec::new();
    for size in sizes {
        clients.push((Distant::connect().await, size));
    }
    let mut tasks = JoinSet::new();
    for (client, size) in clients {
        let key = key.clone();
        let ledger = Arc::clone(&ledger);
        tasks.spawn(async move {
            let mut tries = Vec::new();
            for _ in 0..rounds {
                tries.push(client.tries_to_take(&key, size, &ledger).await);
            }
            tries
        });
    }
    let tries = tasks.join_all().await.concat();
    let next_id = store.get(&key).await.unwrap().unwrap().next_id();
    assert_eq!(next_id.unsigned_abs(), ledger.count() + 1, "there is a gap");
    println!(
        "{} reservations: {} tries, at most {:?}",
        tries.len(),
        tries.iter().sum::<u64>(),
        tries.iter().max()
    );
    tries
}

#[tokio::test(flavor = "multi_thread")]
async fn many_clients_with_one_step_win_in_the_same_round_trip() {
    let tries = race([20; 32].into_iter(), 10).await;
    // If only one client could win each round trip, the last would need one for every other.
    let mean = tries.iter().sum::<u64>() / tries.len() as u64;
    assert!(mean < 10, "{tries:?}");
    assert!(tries.iter().all(|tries| *tries < TRIES_IN_TIME / 2), "{tries:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_whose_steps_cannot_be_predicted_are_all_served() {
    let tries = race((0..16).map(|client| 10_007 + 1009 * client), 10).await;
    assert!(tries.iter().all(|tries| *tries < TRIES_IN_TIME), "{tries:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_distant_client_is_served_beside_near_ones_that_never_pause() {
    let key = new_counter(&crate::connect().await, 1, 1).await;
    let ledger = Arc::new(Ledger::default());
    let is_over = Arc::new(AtomicBool::new(false));
    let mut near = JoinSet::new();
    for _ in 0..3 {
        let store = crate::connect().await;
        let key = key.clone();
        let ledger = Arc::clone(&ledger);
        let is_over = Arc::clone(&is_over);
        near.spawn(async move {
            while !is_over.load(Relaxed) {
                ledger.record(take(&store, &key, 20).await).expect("no repeat");
            }
        });
    }

    let distant = Distant::connect().await;
    for _ in 0..20 {
        let tries = distant.tries_to_take(&key, 7, &ledger).await;
        assert!(tries < TRIES_IN_TIME, "{tries} tries");
    }
    // No write of a predicted value may bring the old step back.
    distant.store.update(&key, &Change::default().with_step(77)).await.unwrap();
    distant.tries_to_take(&key, 7, &ledger).await;
    is_over.store(true, Relaxed);
    near.join_all().await;

    let counter = distant.store.get(&key).await.unwrap().unwrap();
    assert_eq!(counter.step(), Some(77));
    assert_eq!(counter.next_id().unsigned_abs(), ledger.count() + 1, "there is a gap");
    assert!(ledger.count() > 21 * (7 + 20), "the near clients did not race");
}
