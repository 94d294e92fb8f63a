use std::time::Duration;

use leaf_core::{backend::*, *};
use leaf_testkit::{assert_no_repeats, draw};
use tokio::time::{Instant, sleep};

use crate::mock::*;

#[tokio::test(start_paused = true)]
async fn each_policy_prefetches_at_its_point() {
    let half = Policy::fixed(100).prefetch_when_left(0.5);
    for (policy, point) in
        [(Policy::adaptive().step(100), 10), (Policy::fixed(100), 90), (half, 50)]
    {
        let (mock, sequence) = open(policy).await;
        draw(sequence.clone(), point - 1).await;
        sleep(MS).await;
        assert_eq!(mock.calls(), 1);
        sequence.try_next_id().unwrap();
        sleep(MS).await;
        assert_eq!((mock.calls(), sequence.stats().prefetched()), (2, 100));
    }
}

#[tokio::test(start_paused = true)]
async fn on_demand_reserves_only_after_a_miss() {
    let (mock, sequence) = open(Policy::on_demand(100)).await;
    draw(sequence.clone(), 100).await;
    sleep(SECOND).await;
    assert_eq!((mock.calls(), sequence.try_next_id()), (1, None));
    sleep(MS).await;
    assert_eq!((mock.calls(), sequence.try_next_id()), (2, Some(101)));
}

#[tokio::test(start_paused = true)]
async fn batches_and_chunks_that_jump_the_point_still_prefetch() {
    let (_, sequence) = open(Policy::fixed(1000)).await;
    sequence.next_ids(990).await.unwrap();
    sleep(MS).await;
    assert_eq!(sequence.stats().prefetched(), 1000);

    let (_, sequence) = open(Policy::adaptive()).await;
    let mut local = sequence.local();
    assert!((1..=150).all(|id| local.try_next_id() == Some(id)));
    sleep(MS).await;
    assert!(sequence.stats().prefetched() >= 1000);
}

#[tokio::test(start_paused = true)]
async fn a_slow_prefetch_makes_nobody_wait() {
    let mock = Mock::default();
    let allocator = Allocator::new(mock.clone());
    let a = allocator.sequence_or_create("a", NewKey::default()).await.unwrap();
    let b = allocator.sequence_or_create("b", NewKey::default()).await.unwrap();
    mock.script().delay = SECOND;
    let started = Instant::now();
    draw(a, 1000).await;
    draw(b, 1000).await;
    assert_eq!((started.elapsed(), mock.script().in_flight), (Duration::ZERO, 2));
    assert!(allocator.stats().iter().all(|stats| stats.waits() == 0));
}

#[tokio::test(start_paused = true)]
async fn a_segment_that_empties_during_a_prefetch_waits_for_that_one() {
    let (mock, sequence) = open(Policy::fixed(10)).await;
    mock.script().delay = SECOND;
    assert_eq!(draw(sequence.clone(), 50).await, Vec::from_iter(1..=50));
    assert_eq!((mock.script().most_in_flight, sequence.stats().waits()), (1, 4));
}

#[tokio::test(start_paused = true)]
async fn adaptive_grows_to_its_headroom_and_shrinks_again() {
    let (mock, sequence) = open(Policy::adaptive().step(10).headroom(10 * SECOND)).await;
    for (per_second, seconds) in [(1000, 100), (5, 8000)] {
        for _ in 0..seconds * 5 {
            sequence.next_ids(per_second / 5).await.unwrap();
            sleep(200 * MS).await;
        }
        let size = *mock.script().sizes.last().unwrap();
        assert!(size.abs_diff(per_second * 10) <= per_second, "{:?}", mock.script().sizes);
        let stats = sequence.stats();
        let expected = stats.buffered() as f64 / per_second as f64;
        assert!((stats.headroom().unwrap().as_secs_f64() / expected - 1.0).abs() < 0.1);
    }
}

#[tokio::test(start_paused = true)]
async fn the_step_comes_from_code_then_from_the_store() {
    let mock = Mock::default();
    let flat = Policy::adaptive().headroom(Duration::ZERO);
    let allocator = Allocator::builder(mock.clone()).policy(flat).build().unwrap();
    let sequence =
        allocator.sequence_or_create("k", NewKey::default().with_step(50)).await.unwrap();
    mock.update(&key(), &Change::default().with_step(70)).await.unwrap();
    draw(sequence, 60).await;
    sleep(MS).await;
    assert_eq!(mock.script().sizes, [50, 50, 70]);
    let coded = Allocator::builder(mock.clone()).policy(flat.step(7)).build().unwrap();
    assert_eq!(coded.sequence("k").await.unwrap().stats().buffered(), 7);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_cold_start_reaches_ten_million_ids_in_twelve_reservations() {
    let mock = Mock::default();
    mock.script().delay = 2 * MS;
    let allocator = Allocator::new(mock.clone());
    let sequence = allocator.sequence_or_create("k", NewKey::default()).await.unwrap();
    let tasks = [(); 2].map(|()| tokio::spawn(draw(sequence.clone(), 5_000_000)));
    let mut ids = futures_util::future::try_join_all(tasks).await.unwrap().concat();
    println!("reserved {:?}", mock.script().sizes);
    assert!(mock.calls() <= 12);
    ids.sort();
    assert_eq!(assert_no_repeats(ids), 10_000_000);
}

#[tokio::test(start_paused = true)]
async fn stats_describe_the_buffer() {
    let (_, sequence) =
        open_with(Options::default().policy(Policy::fixed(100)).ceiling(1000)).await;
    assert_eq!(sequence.stats().headroom(), None);
    draw(sequence.clone(), 95).await;
    sleep(SECOND).await;
    let stats = sequence.stats();
    assert_eq!((stats.issued(), stats.buffered(), stats.segment()), (95, 105, 1..101));
    assert_eq!((stats.step(), stats.highest_reserved(), stats.room()), (100, 200, 800));
    assert_eq!((stats.reservations(), stats.failures(), stats.waits()), (2, 0, 0));
}
