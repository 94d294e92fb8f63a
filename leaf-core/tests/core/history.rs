//! The history guard, recoveries, and a pair of guarded stores.

use std::time::Duration;

use leaf_core::{ErrorKind::*, backend::*, *};
use leaf_testkit::assert_fails;

use crate::guarded::{Guarded, key};

async fn open(store: impl SegmentStore, name: &str) -> Result<Sequence> {
    let allocator = Allocator::builder(store).policy(Policy::on_demand(10)).build()?;
    allocator.sequence_or_create(name, NewKey::default()).await
}

async fn until_intact(store: &Guarded) {
    for _ in 0..600 {
        if store.state() == History::Intact {
            return;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    panic!("the mark was never renewed");
}

#[tokio::test(start_paused = true)]
async fn a_stopped_store_leaves_the_buffer_and_needs_no_resume() {
    let store = Guarded::default();
    let orders = open(store.clone(), "orders").await.unwrap();
    store.restore(&[("orders", 1)], 60).await;
    assert_fails(orders.next_ids(11).await, CounterMovedBack, "run `leaf recover`");
    assert_eq!(orders.next_ids(10).await.unwrap().last(), Some(10));
    assert!(
        orders.next_id().await.unwrap_err().is_history_change() && !orders.stats().is_stopped()
    );

    Recovery::by_margin().run(&StoreQueue::new(store)).await.unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(orders.next_id().await.unwrap(), 1 + 1_000_000_000 + 60 * 1_000_000);
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_recovery_leaves_the_mark_and_keeps_its_margin() {
    let store = Guarded::default();
    open(store.clone(), "a").await.unwrap();
    store.restore(&[("a", 1), ("b", 1)], 3600).await;
    store.0.lock().unwrap().broken_key = Some(key("b"));
    let queue = StoreQueue::new(store.clone());
    assert_fails(Recovery::by_margin().run(&queue).await, InvalidInput, "[\"b\"]");
    assert!(store.state().check().is_err());

    store.0.lock().unwrap().broken_key = None;
    Recovery::by_margin().run(&queue).await.unwrap();
    assert!(store.next_id("b").await > 4_600_000_000);
    assert_eq!(store.state(), History::Intact);
    assert_eq!(queue.list(&PageRequest::default()).await.unwrap().counters().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_restore_during_a_recovery_keeps_the_store_stopped() {
    let store = Guarded::default();
    open(store.clone(), "a").await.unwrap();
    store.restore(&[("a", 1)], 1).await;
    let queue = StoreQueue::new(store.clone());
    let plan = Recovery::by_margin().plan(&queue).await.unwrap();
    store.restore(&[("a", 1), ("b", 1)], 1).await;
    assert_fails(plan.apply(&queue, |_| {}).await, CounterMovedBack, "during this recovery");
    assert!(store.state().check().is_err());
}

#[tokio::test(start_paused = true)]
async fn a_ceiling_is_never_reached_and_a_key_beyond_it_changes_nothing() {
    let store = Guarded::default();
    open(store.clone(), "a").await.unwrap();
    store.restore(&[("a", 900), ("b", 5000)], 86_400).await;
    let queue = StoreQueue::new(store.clone());
    assert_fails(
        Recovery::by_margin().ceiling(1000).run(&queue).await,
        InvalidInput,
        "\"b\" is at 5000",
    );
    assert_eq!(store.next_id("a").await, 900);
    Recovery::by_margin().ceiling(10_000).run(&queue).await.unwrap();
    assert!((6000..7500).contains(&store.next_id("b").await));
}

#[tokio::test(start_paused = true)]
async fn leafs_own_records_give_no_ids() {
    let allocator = Allocator::new(MemoryStore::new());
    Recovery::by_margin().force(true).run(allocator.queue()).await.unwrap();
    assert_fails(allocator.sequence("~leaf/recovery/at").await, InvalidInput, "own records");
    assert_fails(allocator.reserve("~leaf/recovery/at", 1).await, InvalidInput, "own records");
    assert_fails(
        allocator.sequence_or_create("~leaf/x", NewKey::default()).await,
        InvalidInput,
        "own",
    );
}

#[tokio::test(start_paused = true)]
async fn a_pair_levels_idle_keys_after_one_loss_and_so_survives_the_next() {
    for first in [0, 1] {
        let stores = [Guarded::default(), Guarded::default()];
        let pair = WitnessedStore::new(stores[0].clone(), stores[1].clone());
        let busy = open(pair.clone(), "busy").await.unwrap();
        for name in ["idle", "new"] {
            open(pair.clone(), name).await.unwrap();
        }
        let mut last = 0;
        for victim in [&stores[first], &stores[1 - first]] {
            victim.restore(&[("busy", 1), ("idle", 1)], 1).await;
            for id in busy.next_ids(25).await.unwrap() {
                assert!(id > last);
                last = id;
            }
            until_intact(victim).await;
            assert_eq!([victim.next_id("idle").await, victim.next_id("new").await], [11, 11]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_pair_stops_when_both_stores_have_changed() {
    let stores = [Guarded::default(), Guarded::default()];
    let pair = WitnessedStore::new(stores[0].clone(), stores[1].clone());
    let orders = open(pair.clone(), "orders").await.unwrap();
    stores[0].restore(&[("orders", 1)], 1).await;
    stores[1].restore(&[("orders", 5), ("other", 7)], 1).await;
    assert_fails(orders.next_ids(11).await, CounterMovedBack, "and in the witness");
    assert_fails(open(pair.clone(), "orders").await, CounterMovedBack, "leaf recover");

    Recovery::by_margin().run(&StoreQueue::new(pair)).await.unwrap();
    for store in &stores {
        assert_eq!(store.state(), History::Intact);
        assert_eq!(
            [store.next_id("orders").await, store.next_id("other").await],
            [1_001_000_005, 1_001_000_007]
        );
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert!(orders.next_ids(11).await.unwrap().last() > Some(1_000_000_000));
}

#[tokio::test(start_paused = true)]
async fn a_witness_that_is_added_after_the_loss_vouches_for_nothing() {
    let primary = Guarded::default();
    open(primary.clone(), "orders").await.unwrap();
    primary.restore(&[("orders", 1)], 1).await;
    let witness = Guarded::default();
    let pair = WitnessedStore::new(primary, witness.clone());
    assert_fails(
        pair.create(&key("orders"), &NewKey::default()).await,
        CounterMovedBack,
        "is empty",
    );
    let lag = pair.lags(&[key("orders")]).await.remove(0).unwrap().unwrap();
    assert_fails(pair.sync(&[lag]).await.remove(0), CounterMovedBack, "is empty");
    assert_fails(open(pair, "orders").await, CounterMovedBack, "is empty");
    assert_eq!(witness.next_id("orders").await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_pause_first_heals_what_the_primary_has_lost_unseen() {
    let (primary, witness) = (Guarded::default(), Guarded::default());
    let pair = WitnessedStore::new(primary.clone(), witness);
    open(pair.clone(), "idle").await.unwrap();
    primary.0.lock().unwrap().counters = MemoryStore::new();
    pair.pause_witness().await.unwrap();
    assert_eq!(open(pair, "idle").await.unwrap().next_id().await.unwrap(), 11);
}
