use std::error::Error as _;

use leaf_core::{backend::*, *};
use leaf_testkit::draw;
use tokio::time::sleep;

use crate::mock::*;

#[tokio::test(start_paused = true)]
async fn prefetch_survives_a_failure_a_panic_and_a_hang() {
    let (mock, sequence) = open(Policy::adaptive()).await;
    mock.script().next = [Fault::Fail, Fault::Panic, Fault::Hang].into();
    draw(sequence.clone(), 100).await;
    sleep(6 * SECOND).await;
    let stats = sequence.stats();
    assert_eq!((stats.failures(), stats.prefetched()), (3, 1000));
    draw(sequence.clone(), 1500).await;
    assert_eq!(sequence.stats().waits(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_ridden_out_then_reported_then_forgotten() {
    let (mock, sequence) = open(Policy::fixed(100)).await;
    mock.script().always = Some(Fault::Fail);
    assert_eq!(draw(sequence.clone(), 100).await.len(), 100);
    let error = sequence.next_id().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert!(error.to_string().contains("the mock is down"), "{error}");
    assert!(error.source().unwrap().source().unwrap().is::<std::fmt::Error>());
    assert!((10..30).contains(&mock.calls()), "{} tries in five seconds", mock.calls());
    mock.script().always = None;
    assert_eq!(sequence.next_id().await.unwrap(), 101);
}

#[tokio::test(start_paused = true)]
async fn unattended_retries_stop_burn_little_and_are_rearmed() {
    let (mock, sequence) = open(Policy::adaptive()).await;
    sequence.next_ids(100_000).await.unwrap();
    sleep(MS).await;
    mock.script().always = Some(Fault::LoseReply);
    mock.script().sizes.clear();
    sequence.next_ids(sequence.stats().buffered() / 2).await.unwrap();
    sleep(3600 * SECOND).await;
    assert_eq!(mock.script().sizes[1..], [1000; 4]);
    assert_eq!(alive_tasks(), TASKS_FOR_METRICS);

    mock.script().always = None;
    sequence.next_id().await.unwrap();
    sleep(SECOND).await;
    assert_eq!(mock.calls(), 5, "the trigger moved further on");
    sequence.next_ids(sequence.stats().buffered() / 10).await.unwrap();
    sleep(SECOND).await;
    let sizes = &mock.script().sizes[5..];
    assert!(matches!(sizes, [1000, (2000..)]), "a cautious step, then a full segment: {sizes:?}");
}

#[tokio::test(start_paused = true)]
async fn spinning_on_a_lost_key_does_not_hammer_the_store() {
    let (mock, sequence) = open(Policy::on_demand(1)).await;
    sequence.next_id().await.unwrap();
    mock.script().memory = MemoryStore::new();
    for _ in 0..1000 {
        assert_eq!(sequence.try_next_id(), None);
        sleep(MS).await;
    }
    assert!((5..=12).contains(&mock.calls()), "{}", mock.calls());
    mock.restore(500).await;
    assert_eq!(sequence.next_id().await.unwrap(), 500);
}

#[tokio::test(start_paused = true)]
async fn a_counter_that_moved_back_drops_the_buffer_until_resumed() {
    let (mock, sequence) = open(Policy::adaptive()).await;
    let mut local = sequence.local();
    assert_eq!(local.try_next_id(), Some(1));
    mock.restore(1000).await;
    sequence.next_ids(200).await.unwrap();
    sleep(60 * SECOND).await;

    let error = sequence.next_id().await.unwrap_err();
    assert_eq!((error.kind(), error.is_retryable()), (ErrorKind::CounterMovedBack, false));
    assert!(error.to_string().contains("at least 1001"), "{error}");
    let stats = sequence.stats();
    assert_eq!((sequence.try_next_id(), stats.buffered(), stats.issued()), (None, 0, 208));
    assert!(stats.is_stopped());
    assert_eq!(
        std::iter::from_fn(|| local.try_next_id()).collect::<Vec<_>>(),
        Vec::from_iter(2..=8)
    );
    assert_eq!(kind(local.next_id().await), ErrorKind::CounterMovedBack);
    sleep(60 * SECOND).await;
    assert_eq!(mock.calls(), 2, "it does not retry");

    mock.restore(1000).await;
    assert_eq!(kind(sequence.resume().await), ErrorKind::CounterMovedBack);
    mock.restore(1001).await;
    sequence.resume().await.unwrap();
    assert!(!sequence.stats().is_stopped());
    assert_eq!(sequence.next_id().await.unwrap(), 1001);
}

#[tokio::test(start_paused = true)]
async fn nonsense_from_a_store_is_an_error() {
    let wrong = [(11, 11), (30, 20), (11, 500), (995, 1005), (i64::MIN, i64::MAX), (-20, -10)];
    for answer in wrong
        .map(|(start, end)| Reservation::granted(start..end))
        .into_iter()
        .chain([Reservation::short(u64::MAX)])
    {
        let options = Options::default().policy(Policy::on_demand(10)).ceiling(1000);
        let (mock, sequence) = open_with(options).await;
        sequence.next_ids(10).await.unwrap();
        mock.script().always = Some(Fault::Answer(answer.clone()));
        assert!(sequence.next_id().await.is_err(), "{answer:?}");
        assert_eq!(sequence.try_next_id(), None);
    }
}

/// The witness and Snowflake generators call the queue with no buffer to check it again.
#[tokio::test(start_paused = true)]
async fn a_queue_refuses_a_range_below_the_floor_and_another_keys_counter() {
    let (mock, _) = open(Policy::on_demand(10)).await;
    let queue = StoreQueue::new(mock.clone());
    mock.script().always = Some(Fault::Answer(Reservation::granted(1..11)));
    let request = Request::new(key(), 10).with_floor(2);
    assert_eq!(kind(queue.reserve(request).await), ErrorKind::CounterMovedBack);

    mock.script().misread_as = Some(key());
    assert_eq!(kind(queue.get(&Key::new("other").unwrap()).await), ErrorKind::InvalidData);
}
