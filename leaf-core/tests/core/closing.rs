//! Closing keys, and dropping their buffered IDs.

use std::time::Duration;

use leaf_core::{backend::*, *};
use leaf_testkit::{assert_no_repeats, draw};
use tokio::time::sleep;

use crate::mock::*;

fn open_keys(allocator: &Allocator) -> Vec<String> {
    allocator.stats().iter().map(|stats| stats.key().to_string()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_closed_key_starts_afresh_beside_the_handles_that_are_still_held() {
    let mock = Mock::default();
    let allocator = Allocator::builder(mock.clone()).policy(Policy::fixed(10)).build().unwrap();
    let capped = Options::default().ceiling(100_000);
    let old = allocator.sequence_or_create_with("k", NewKey::default(), capped).await.unwrap();
    assert_eq!(
        [allocator.close("k"), allocator.close("k"), allocator.close("")],
        [true, false, false]
    );
    assert!(allocator.opened("k").is_none());
    let new = allocator.sequence_with("k", capped.ceiling(200_000)).await.unwrap();
    mock.script().delay = MS;
    let (a, b) = tokio::join!(draw(old, 500), draw(new, 500));
    assert_eq!(assert_no_repeats([a, b].concat()), 1000);
    assert_eq!(mock.script().most_in_flight, 1);
}

#[tokio::test(start_paused = true)]
async fn only_keys_that_are_idle_and_lose_nothing_by_it_are_closed() {
    let mock = Mock::default();
    let builder = Allocator::builder(mock.clone()).policy(Policy::on_demand(10));
    let allocator = builder.close_idle_after(10 * SECOND).build().unwrap();
    let open = async |key, options| {
        allocator
            .sequence_or_create_with(key, NewKey::default().with_first_id(5), options)
            .await
            .unwrap()
    };
    let plain = Options::default();
    let stopped = open("k", plain).await;
    mock.restore(1).await;
    assert_eq!(kind(stopped.next_ids(11).await), ErrorKind::CounterMovedBack);
    drop(stopped);
    let held = open("held", plain).await.local();
    open("capped", plain.ceiling(99)).await;
    open("floored", plain.floor(5)).await;
    open("capped at every open", plain.ceiling(99).given_at_every_open()).await;
    open("idle", plain).await.next_id().await.unwrap();
    open("ranges", plain).await;
    for second in 0..30 {
        open("used", plain).await.next_id().await.unwrap();
        allocator.reserve("ranges", 1).await.unwrap();
        assert!(second >= 10 || allocator.opened("idle").is_some(), "closed after {second} s");
        sleep(SECOND).await;
    }
    assert_eq!(open_keys(&allocator), ["capped", "floored", "held", "k", "ranges", "used"]);
    drop(held);
    sleep(13 * SECOND).await;
    assert_eq!(open_keys(&allocator), ["capped", "floored", "k"]);
    assert_eq!(open("idle", plain).await.try_next_id(), Some(15));
    drop(allocator);
    sleep(MS).await;
    assert_eq!(alive_tasks(), 0);
}

#[tokio::test(start_paused = true)]
async fn discarding_drops_the_buffer_the_chunks_and_the_reservation_in_flight() {
    let (mock, sequence) = open(Policy::adaptive()).await;
    let mut local = sequence.local();
    assert_eq!(local.try_next_id(), Some(1));
    mock.script().delay = 10 * MS;
    sequence.next_ids(500).await.unwrap();
    sleep(MS).await;
    assert_eq!(mock.script().in_flight, 1);
    sequence.discard();
    assert_eq!((sequence.stats().buffered(), sequence.stats().issued()), (0, 508));
    sleep(SECOND).await;
    assert_eq!((mock.calls(), sequence.stats().buffered()), (2, 0), "it refills only when asked");
    mock.update(&key(), &Change::default().with_next_id(1_000_000)).await.unwrap();
    assert_eq!(local.next_id().await.unwrap(), 1_000_000);
    assert_eq!(sequence.next_id().await.unwrap(), 1_000_001);
}

#[tokio::test(start_paused = true)]
async fn no_id_is_issued_from_a_segment_past_its_age_and_a_busy_key_never_waits() {
    for policy in [Policy::adaptive(), Policy::fixed(1_000_000)] {
        // The allocator is dropped at once, and the sequence must still age.
        let (mock, sequence) = open(policy.max_age(10 * SECOND)).await;
        mock.script().delay = 20 * MS;
        let (mut local, mut counters) = (sequence.local(), vec![1]);
        for tick in 0..1000usize {
            let lowest = counters[tick.saturating_sub(101)];
            assert!(sequence.next_id().await.unwrap() >= lowest);
            assert!(local.next_id().await.unwrap() >= lowest);
            counters.push(mock.next_free().await);
            sleep(100 * MS).await;
        }
        assert_eq!(sequence.stats().waits(), 0);
        assert!(mock.calls() <= 25, "{:?}", mock.script().sizes);

        sleep(20 * SECOND).await;
        let calls = mock.calls();
        sleep(100 * SECOND).await;
        assert_eq!((sequence.stats().buffered(), mock.calls()), (0, calls), "an idle key rests");
        let next_free = mock.next_free().await;
        assert_eq!(local.next_id().await.unwrap(), next_free);
    }
}

#[test]
fn times_that_cannot_be_kept_are_refused() {
    for time in [Duration::ZERO, Duration::MAX] {
        let builder = || Allocator::builder(MemoryStore::new());
        assert_eq!(kind(builder().close_idle_after(time).build()), ErrorKind::InvalidInput);
        assert_eq!(
            kind(builder().policy(Policy::adaptive().max_age(time)).build()),
            ErrorKind::InvalidInput
        );
    }
}
