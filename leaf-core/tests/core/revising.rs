//! New options for a key that is open.

use leaf_core::{ErrorKind::*, *};
use leaf_testkit::assert_fails;

fn revised() -> Options {
    Options::default().policy(Policy::on_demand(100)).revision(Revision::next())
}

/// It has the IDs from 11 to 110 in its buffer.
async fn open() -> (Allocator, Sequence) {
    let allocator = Allocator::new(MemoryStore::new());
    let new = NewKey::default().with_first_id(11);
    let orders = allocator.sequence_or_create_with("orders", new, revised()).await.unwrap();
    (allocator, orders)
}

#[tokio::test(start_paused = true)]
async fn buffered_ids_are_dropped_only_if_some_are_outside_the_new_bounds() {
    for (floor, ceiling, next) in
        [(1, 500, Some(11)), (11, 110, Some(11)), (12, 500, None), (1, 109, None), (1, 50, None)]
    {
        let (allocator, orders) = open().await;
        allocator.revise("orders", revised().floor(floor).ceiling(ceiling)).unwrap();
        assert_eq!(orders.try_next_id(), next, "from {floor} to {ceiling}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_floor_above_the_counter_fails_calls_without_stopping_the_key() {
    let (allocator, orders) = open().await;
    allocator.revise("orders", revised().floor(500)).unwrap();
    assert_fails(orders.next_id().await, CounterMovedBack, "500");
    let raise = backend::Change::default().with_next_id(500);
    allocator.queue().update(orders.key(), &raise).await.unwrap();
    assert_eq!(orders.next_id().await.unwrap(), 500);
}
