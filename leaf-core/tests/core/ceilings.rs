use leaf_core::{backend::*, *};
use leaf_testkit::draw;

use crate::mock::*;

#[tokio::test(start_paused = true)]
async fn a_request_that_does_not_fit_loses_nothing() {
    let mock = Mock::default();
    let allocator =
        Allocator::builder(mock).policy(Policy::on_demand(4)).ceiling(10).build().unwrap();
    let sequence = allocator.sequence_or_create("k", NewKey::default()).await.unwrap();
    assert_eq!(kind(sequence.next_ids(11).await), ErrorKind::Exhausted);
    let error = allocator.reserve("k", 7).await.unwrap_err();
    assert!(error.to_string().contains("only 6 IDs left"), "{error}");
    assert_eq!(draw(sequence.clone(), 10).await, Vec::from_iter(1..=10));
    assert_eq!(kind(sequence.next_id().await), ErrorKind::Exhausted);
}

#[tokio::test(start_paused = true)]
async fn failed_calls_past_the_last_id_never_wrap() {
    let mock = Mock::default();
    mock.restore(MAX_ID).await;
    let sequence = Allocator::new(mock.clone()).sequence("k").await.unwrap();
    assert_eq!(sequence.local().try_next_id(), Some(MAX_ID));
    for _ in 0..1000 {
        assert_eq!(sequence.try_next_id(), None);
        assert_eq!(kind(sequence.next_ids(MAX_BATCH).await), ErrorKind::Exhausted);
        assert_eq!(kind(sequence.next_id().await), ErrorKind::Exhausted);
    }
    assert_eq!(mock.calls(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_floor_refuses_a_low_or_lost_counter_and_leaves_it_alone() {
    let mock = Mock::default();
    let allocator = Allocator::builder(mock.clone()).floor(500).build().unwrap();
    assert_eq!(
        kind(allocator.sequence_or_create("k", NewKey::default()).await),
        ErrorKind::CounterMovedBack
    );
    assert_eq!(mock.get(&key()).await.unwrap(), None);
    mock.restore(499).await;
    assert_eq!(kind(allocator.sequence("k").await), ErrorKind::CounterMovedBack);
    assert_eq!(kind(allocator.reserve("k", 1).await), ErrorKind::CounterMovedBack);
    assert_eq!(mock.next_free().await, 499);
    mock.restore(500).await;
    assert_eq!(allocator.sequence("k").await.unwrap().try_next_id(), Some(500));
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_the_store_has_no_room_for_leaves_the_last_ids() {
    let (mock, sequence) =
        open_with(Options::default().policy(Policy::on_demand(10)).ceiling(5000)).await;
    // As with a narrow column, only the store knows how little is left.
    mock.update(&key(), &Change::default().with_next_id(4901)).await.unwrap();
    let error = sequence.next_ids(1000).await.unwrap_err();
    assert_eq!((error.kind(), error.ids_left()), (ErrorKind::Exhausted, Some(110)));
    assert_eq!(mock.next_free().await, 4901, "other processes can still have them");
    assert_eq!(draw(sequence.clone(), 110).await, (1..=10).chain(4901..=5000).collect::<Vec<_>>());
}
