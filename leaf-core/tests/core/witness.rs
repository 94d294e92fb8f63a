use std::time::Duration;

use futures_util::future::join_all;
use leaf_core::{
    Allocator, ErrorKind, Key, MAX_ID, MemoryStore, NewKey, Policy, WitnessedStore,
    backend::{Change, PageRequest, Request, Safety, SegmentStore, Side},
};
use leaf_testkit::{assert_fails, list_all, take};

use crate::{
    distant::{Distant, name},
    mock::{Fault, Mock, key},
};

async fn connect() -> WitnessedStore {
    static STORES: std::sync::LazyLock<[MemoryStore; 2]> =
        std::sync::LazyLock::new(Default::default);
    WitnessedStore::new(STORES[0].clone(), STORES[1].clone())
}

leaf_testkit::conformance_tests!(connect);

/// A store whose key is at `next_id`, or which lacks it.
async fn at(next_id: Option<i64>) -> MemoryStore {
    let (store, new) =
        (MemoryStore::new(), NewKey::default().with_step(7).with_description("note"));
    if let Some(next_id) = next_id {
        store.create(&key(), &new).await.unwrap();
        store.update(&key(), &Change::default().with_next_id(next_id)).await.unwrap();
    }
    store
}

async fn pair(primary: Option<i64>, witness: Option<i64>) -> (WitnessedStore, [MemoryStore; 2]) {
    let stores = [at(primary).await, at(witness).await];
    (WitnessedStore::new(stores[0].clone(), stores[1].clone()), stores)
}

async fn next_ids(stores: &[MemoryStore; 2]) -> [Option<i64>; 2] {
    let read = async |store: &MemoryStore| {
        store.get(&key()).await.unwrap().map(|counter| counter.next_id())
    };
    [read(&stores[0]).await, read(&stores[1]).await]
}

fn healed(store: &WitnessedStore) -> [u64; 2] {
    [Side::Primary, Side::Witness].map(|side| store.healed(side))
}

#[tokio::test(start_paused = true)]
async fn the_store_that_is_behind_is_healed_alone_and_in_a_batch() {
    for is_batch in [false, true] {
        for (primary, witness, floor, expected) in [
            (Some(500), Some(500), 500, [0, 0]),
            (Some(490), Some(500), 0, [1, 0]),
            (Some(495), Some(500), 0, [1, 0]),
            (Some(100), Some(500), 500, [1, 0]),
            (None, Some(500), 0, [1, 0]),
            // The witness may be new, or some client may have none yet.
            (Some(500), Some(100), 500, [0, 0]),
            (Some(500), None, 0, [0, 0]),
            (Some(500), Some(100), 100, [0, 0]),
        ] {
            let (store, stores) = pair(primary, witness).await;
            let request = Request::new(key(), 10).with_floor(floor);
            let answer = if is_batch {
                store.reserve_many(&[request]).await.unwrap().remove(0)
            } else {
                store.reserve(&request).await
            };
            let range = answer.unwrap().range().unwrap();
            assert!((500..510).contains(&range.start), "{primary:?} {witness:?} {range:?}");
            assert_eq!(next_ids(&stores).await, [Some(range.end); 2]);
            assert_eq!(healed(&store), expected, "{primary:?} {witness:?}");
            for store in stores {
                let counter = store.get(&key()).await.unwrap().unwrap();
                assert_eq!((counter.step(), counter.description()), (Some(7), Some("note")));
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_witness_below_where_this_process_left_it_is_counted_as_healed() {
    for backup in [Some(100), None] {
        let witness = Mock::default();
        let store = WitnessedStore::new(at(Some(490)).await, witness.clone());
        assert_eq!(take(&store, &key(), 10).await, 490..500);
        assert_eq!(healed(&store), [0, 0]);
        witness.script().memory = at(backup).await;
        assert_eq!(take(&store, &key(), 10).await, 500..510);
        assert_eq!((witness.next_free().await, healed(&store)), (510, [0, 1]));
    }
}

#[tokio::test(start_paused = true)]
async fn adding_a_witness_to_one_process_after_another_is_no_loss() {
    let (store, [primary, witness]) = pair(Some(500), None).await;
    let early = Allocator::builder(store.clone()).policy(Policy::on_demand(10)).build().unwrap();
    early.reserve("k", 10).await.unwrap();
    let unwitnessed = take(&primary, &key(), 10).await;
    let late = WitnessedStore::new(primary.clone(), witness);
    late.reserve(&Request::new(key(), 10).with_floor(unwitnessed.end)).await.unwrap();

    let idle = Key::new("idle").unwrap();
    primary.create(&idle, &NewKey::default().with_first_id(70)).await.unwrap();
    let lag = store.lags(&[idle]).await.remove(0).unwrap().unwrap();
    store.sync(&[lag]).await.remove(0).unwrap();
    assert_eq!([healed(&store), healed(&late)], [[0, 0]; 2]);
}

#[tokio::test(start_paused = true)]
async fn every_key_of_a_burst_is_healed_at_its_first_try() {
    const KEYS: usize = 20_000;
    for behind in [0, 1] {
        let stores = [Distant::with_keys(KEYS, 500).await, Distant::with_keys(KEYS, 500).await];
        let raise = Change::default().with_next_id(1_000_001);
        for number in 0..KEYS {
            stores[1 - behind].memory.update(&name(number), &raise).await.unwrap();
        }
        let store = WitnessedStore::new(stores[0].clone(), stores[1].clone());
        let allocator = Allocator::new(store.clone());
        let first_id = async |number| allocator.sequence(name(number)).await?.next_id().await;
        for id in join_all((0..KEYS).map(first_id)).await {
            assert_eq!(id.unwrap(), 1_000_001);
        }
        assert_eq!(store.healed(Side::Primary), if behind == 0 { KEYS as u64 } else { 0 });
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_heals_a_primary_that_is_far_behind() {
    let stores = [Distant::with_keys(2, 500).await, Distant::with_keys(2, 500).await];
    let requests = [0, 1].map(|number| Request::new(name(number), 10));
    for request in &requests {
        take(&stores[1].memory, request.key(), 1_000_000).await;
    }
    let store = WitnessedStore::new(stores[0].clone(), stores[1].clone());
    for answer in store.reserve_many(&requests).await.unwrap() {
        assert_eq!(answer.unwrap().range(), Some(1_000_001..1_000_011));
    }
}

#[tokio::test(start_paused = true)]
async fn a_locked_key_holds_up_no_batch_on_either_store() {
    for side in [0, 1] {
        let stores = [Distant::with_keys(2, 500).await, Distant::with_keys(2, 500).await];
        stores[side].server().locked.insert(name(0));
        let store = WitnessedStore::new(stores[0].clone(), stores[1].clone());
        let requests = [0, 1].map(|number| Request::new(name(number), 10));
        let answers = store.reserve_many(&requests).await.unwrap();
        assert!(answers[0].as_ref().unwrap_err().is_busy() && answers[1].is_ok());
        assert_eq!(stores[side].server().most_waiting_for_locks, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_witness_that_reads_but_cannot_write_costs_one_range() {
    let (primary, witness) = (at(Some(1)).await, Mock::default());
    let store = WitnessedStore::new(primary, witness.clone());
    let allocator = Allocator::builder(store).policy(Policy::on_demand(10)).build().unwrap();
    allocator.sequence("k").await.unwrap().next_ids(10).await.unwrap();
    witness.script().always = Some(Fault::Fail);
    for _ in 0..6 {
        let drawn = async { allocator.sequence("k").await?.next_id().await };
        assert_fails(drawn.await, ErrorKind::TimedOut, "in the witness");
        allocator.close("k");
    }
    witness.script().always = None;
    assert_eq!(allocator.sequence("k").await.unwrap().next_id().await.unwrap(), 21);
}

#[tokio::test(start_paused = true)]
async fn a_primary_far_behind_is_raised_in_one_step() {
    let (store, _) = pair(Some(1), Some(1 << 40)).await;
    assert_eq!(take(&store, &key(), 1).await.start, 1 << 40);
    assert_eq!(healed(&store), [1, 0]);
}

#[tokio::test(start_paused = true)]
async fn the_floor_is_broken_only_if_both_are_below_it() {
    for (primary, witness) in [(Some(100), Some(200)), (None, Some(200)), (Some(200), None)] {
        let (store, stores) = pair(primary, witness).await;
        let error = store.reserve(&Request::new(key(), 10).with_floor(500)).await.unwrap_err();
        assert_eq!(error.ids_at_risk(), Some(200..500));
        assert_eq!(next_ids(&stores).await, [primary, witness]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_one_store_has_never_starts_again() {
    for (primary, witness) in [(None, Some(500)), (Some(500), None)] {
        let (store, stores) = pair(primary, witness).await;
        assert!(!store.create(&key(), &NewKey::default()).await.unwrap());
        assert_eq!(next_ids(&stores).await, [Some(500); 2]);
        assert_eq!(take(&store, &key(), 1).await, 500..501);

        let (store, stores) = pair(primary, witness).await;
        assert_eq!(
            store.update(&key(), &Change::default().with_next_id(9)).await.unwrap().next_id(),
            500
        );
        assert_eq!(next_ids(&stores).await, [Some(500); 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_retired_counter_is_never_copied() {
    for other in [None, Some(500)] {
        for (primary, witness) in [(Some(i64::MAX), other), (other, Some(i64::MAX))] {
            let (store, stores) = pair(primary, witness).await;
            let lag = store.lags(&[key()]).await.remove(0).unwrap().unwrap();
            assert_fails(store.sync(&[lag]).await.remove(0), ErrorKind::Exhausted, "retired");
            store.update(&key(), &Change::default().with_step(3)).await.unwrap();
            let opened = Allocator::new(store).sequence_or_create(key(), NewKey::default()).await;
            assert_eq!(opened.unwrap_err().kind(), ErrorKind::Exhausted);
            let lower = next_ids(&stores).await.into_iter().min().unwrap();
            assert!(lower.is_some() == other.is_some() && lower < Some(1000), "{lower:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn one_store_given_twice_is_refused() {
    let memory = MemoryStore::new();
    let store = WitnessedStore::new(memory.clone(), memory);
    let opened = Allocator::new(store.clone()).sequence_or_create("k", NewKey::default()).await;
    assert_fails(opened, ErrorKind::InvalidInput, "the same store");
    let answer = store.reserve_many(&[Request::new(key(), 1)]).await.unwrap().remove(0);
    assert_fails(answer, ErrorKind::InvalidInput, "the same store");
    assert_eq!(healed(&store), [0, 0]);
}

#[tokio::test(start_paused = true)]
async fn an_absent_witness_stops_reservations_and_burns_one_range() {
    let (primary, witness) = (at(Some(1)).await, Mock::default());
    let store = WitnessedStore::new(primary.clone(), witness.clone());
    let allocator = Allocator::builder(store).policy(Policy::on_demand(10)).build().unwrap();
    let sequence = allocator.sequence("k").await.unwrap();
    witness.script().always = Some(Fault::Fail);
    witness.script().fails_reads = true;
    assert_eq!(sequence.next_ids(10).await.unwrap().last(), Some(10));
    assert_fails(sequence.next_id().await, ErrorKind::TimedOut, "in the witness");
    witness.script().always = None;
    witness.script().fails_reads = false;
    assert_eq!(sequence.next_id().await.unwrap(), 21);
}

#[tokio::test(start_paused = true)]
async fn one_of_the_last_ranges_waits_for_an_earlier_one_but_not_for_ever() {
    let (store, [_, witness]) = pair(Some(MAX_ID - 9), Some(MAX_ID - 19)).await;
    let key = key();
    let earlier = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        take(&witness, &key, 10).await
    };
    let (later, earlier) = tokio::join!(take(&store, &key, 10), earlier);
    assert_eq!((earlier.end, later.end), (later.start, i64::MAX));

    let (store, _) = pair(Some(MAX_ID - 9), Some(MAX_ID - 19)).await;
    assert_eq!(take(&store, &key, 10).await.end, i64::MAX);
}

#[tokio::test(start_paused = true)]
async fn a_reservation_under_way_is_no_lag() {
    let (store, [_, witness]) = pair(Some(510), Some(500)).await;
    let keys = [key()];
    let arrives = async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        take(&witness, &keys[0], 10).await
    };
    assert_eq!(tokio::join!(store.lags(&keys), arrives).0.remove(0).unwrap(), None);
}

#[tokio::test]
async fn a_listing_has_the_keys_of_both_once_with_the_higher_counter() {
    let stores = [MemoryStore::new(), MemoryStore::new()];
    for number in 1..=90 {
        let key = Key::new(format!("{number:02}")).unwrap();
        let first_ids = [[number, 0], [0, number], [number, 1], [1, number]][number as usize % 4];
        for (store, first_id) in stores.iter().zip(first_ids).filter(|(_, id)| *id > 0) {
            store.create(&key, &NewKey::default().with_first_id(first_id)).await.unwrap();
        }
    }
    let store = WitnessedStore::new(stores[0].clone(), stores[1].clone());
    for limit in [1, 2, 7, 67, 100] {
        let mut found: Vec<_> =
            list_all(&store, limit).await.iter().map(|counter| counter.next_id()).collect();
        found.sort_unstable();
        assert_eq!(found, Vec::from_iter(1..=90));
    }
    let foreign = PageRequest::default().with_cursor("orders");
    assert_fails(store.list(&foreign).await, ErrorKind::InvalidInput, "cursor");
}

#[tokio::test]
async fn two_unsafe_stores_make_an_unsafe_pair() {
    let audit = connect().await.audit().await.unwrap();
    assert_eq!(
        (audit.server(), audit.safety()),
        ("memory, with the witness memory", Safety::Unsafe)
    );
}
