//! A primary that records its witness, and keeps other processes out.

use std::time::Duration;

use leaf_core::{ErrorKind::*, backend::*, *};
use leaf_testkit::assert_fails;
use tokio::time::sleep;

use crate::guarded::{Guarded, Stores, key, take_ten};

const MINUTE: Duration = Duration::from_secs(61);

async fn unwitnessed_orders() -> Stores {
    let stores = Stores::default();
    stores.primary.create(&key("orders"), &NewKey::default()).await.unwrap();
    stores
}

#[tokio::test(start_paused = true)]
async fn a_process_without_the_witness_may_only_read_and_skip() {
    let stores = Stores::with_orders().await;
    let alone = StoreQueue::new(stores.primary.clone());
    assert_eq!(alone.get(&key("orders")).await.unwrap().unwrap().next_id(), 1);
    alone.ignoring_history().reserve(Request::new(key("orders"), 10)).await.unwrap();
    let place = stores.witness.place().unwrap();
    assert_fails(take_ten(&stores.primary).await, UnsafeStore, &place);
    assert_fails(alone.create(&key("new"), &NewKey::default()).await, UnsafeStore, "has none");
}

#[tokio::test(start_paused = true)]
async fn a_running_process_learns_of_the_witness_within_a_minute() {
    let stores = unwitnessed_orders().await;
    let running = StoreQueue::new(stores.primary.clone());
    running.reserve(Request::new(key("orders"), 10)).await.unwrap();
    stores.process().create(&key("second"), &NewKey::default()).await.unwrap();
    assert!(!stores.process().resume_witness().await.unwrap());
    assert_eq!(stores.process().witness_state().await.unwrap(), WitnessState::Optional);

    assert!(stores.process().require_witness().await.unwrap());
    assert!(!stores.process().require_witness().await.unwrap());
    sleep(MINUTE).await;
    assert_fails(running.reserve(Request::new(key("orders"), 10)).await, UnsafeStore, "has none");
}

#[tokio::test(start_paused = true)]
async fn a_requirement_can_be_read_and_removed() {
    let stores = Stores::with_orders().await;
    let primary = StoreQueue::new(stores.primary.clone());
    let record = WitnessRecord::read(&primary).await.unwrap().unwrap();
    assert_eq!((record.place(), record.is_paused()), (stores.witness.place().as_deref(), false));
    stores.process().pause_witness().await.unwrap();
    assert!(WitnessRecord::read(&primary).await.unwrap().unwrap().is_paused());

    assert!(WitnessRecord::remove(&primary).await.unwrap());
    assert!(!WitnessRecord::remove(&primary).await.unwrap());
    assert_eq!(WitnessRecord::read(&primary).await.unwrap(), None);
    assert_eq!(take_ten(&stores.primary).await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn another_witness_is_refused_but_an_emptied_one_is_not() {
    let stores = Stores::with_orders().await;
    let wrong = WitnessedStore::new(stores.primary.clone(), Guarded::default());
    assert_fails(take_ten(&wrong).await, UnsafeStore, "has another");
    assert_fails(wrong.pause_witness().await, UnsafeStore, "has another");

    // This one is the witness of another primary.
    let foreign = WitnessedStore::new(stores.primary.clone(), Stores::with_orders().await.witness);
    assert_fails(take_ten(&foreign).await, UnsafeStore, "has another");

    stores.witness.load_snapshot(MemoryStore::new());
    assert_eq!(take_ten(&stores.process()).await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_former_witness_is_refused_by_a_process_that_knew_it() {
    let stores = Stores::with_orders().await;
    let running = stores.process();
    take_ten(&running).await.unwrap();
    WitnessRecord::remove(&StoreQueue::new(stores.primary.clone())).await.unwrap();
    let successor = WitnessedStore::new(stores.primary.clone(), Guarded::default());
    assert!(successor.require_witness().await.unwrap());
    sleep(MINUTE).await;
    assert_fails(take_ten(&running).await, UnsafeStore, "has another");
}

#[tokio::test(start_paused = true)]
async fn a_witness_is_not_called_required_until_the_primary_says_so() {
    let stores = unwitnessed_orders().await;
    stores.primary.fail("create ~leaf/", Denied);
    for _ in 0..2 {
        assert_fails(stores.process().require_witness().await, Denied, "create");
        assert_eq!(stores.process().witness_state().await.unwrap(), WitnessState::Optional);
    }
}

#[tokio::test(start_paused = true)]
async fn a_passing_failure_makes_no_first_key_without_the_record() {
    let stores = Stores::default();
    let pair = stores.process();
    stores.witness.fail("create ~leaf/", Unavailable);
    assert_fails(pair.create(&key("orders"), &NewKey::default()).await, Unavailable, "create");
    stores.witness.stop_failing();
    assert!(pair.create(&key("orders"), &NewKey::default()).await.unwrap());
    assert_fails(take_ten(&stores.primary).await, UnsafeStore, "has none");
}

#[tokio::test(start_paused = true)]
async fn a_primary_that_has_lost_the_record_gets_it_back() {
    let stores = Stores::with_orders().await;
    stores.primary.load_snapshot(MemoryStore::new());
    take_ten(&stores.process()).await.unwrap();
    assert_fails(take_ten(&stores.primary).await, UnsafeStore, "has none");
}

#[tokio::test(start_paused = true)]
async fn only_one_store_under_two_names_fails_the_check_of_distinctness() {
    let store = unwitnessed_orders().await.primary;
    let same = WitnessedStore::new(store.clone(), store);
    assert_fails(same.check_distinct(&key("orders")).await, InvalidInput, "the same store");
    assert_fails(same.require_witness().await, InvalidInput, "the same store");

    for witness_at in [1, 500] {
        let stores = unwitnessed_orders().await;
        let new = NewKey::default().with_first_id(witness_at);
        stores.witness.create(&key("orders"), &new).await.unwrap();
        stores.process().check_distinct(&key("orders")).await.unwrap();
    }
}
