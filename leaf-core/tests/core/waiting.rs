use futures_util::future::join_all;
use leaf_core::*;
use leaf_testkit::{assert_no_repeats, draw};
use tokio::time::{Instant, sleep};

use crate::mock::*;

async fn burst(sequence: &Sequence, callers: usize) -> Vec<Result<i64>> {
    let tasks = (0..callers)
        .map(|_| sequence.clone())
        .map(|s| tokio::spawn(async move { s.next_id().await }));
    join_all(tasks).await.into_iter().map(|result| result.unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_burst_on_a_small_step_and_a_slow_store_gets_every_id() {
    let (mock, sequence) = open(Policy::adaptive().step(10)).await;
    mock.script().delay = 50 * MS;
    let ids = burst(&sequence, 1000).await.into_iter().map(Result::unwrap);
    assert_eq!(assert_no_repeats(ids), 1000);
    assert!(mock.calls() <= 4, "{:?}", mock.script().sizes);
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_direct_ranges_shares_reservations_up_to_the_ceiling() {
    for (ceiling, granted) in [(MAX_ID, 1000), (9985, 998)] {
        let (mock, _) = open(Policy::on_demand(1)).await;
        mock.script().delay = if ceiling == MAX_ID { 50 * MS } else { MS };
        let allocator = Allocator::builder(mock.clone()).ceiling(ceiling).build().unwrap();
        let answers = join_all((0..1000).map(|_| allocator.reserve(key(), 10))).await;
        let (ranges, errors): (Vec<_>, Vec<_>) = answers.into_iter().partition(Result::is_ok);
        assert!(ranges.iter().flatten().all(|range| range.end - range.start == 10));
        assert_eq!(assert_no_repeats(ranges.into_iter().flatten().flatten()), granted * 10);
        assert!(errors.into_iter().all(|error| kind(error) == ErrorKind::Exhausted));
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_on_a_hung_store_times_out_at_the_deadline() {
    let (mock, sequence) = open(Policy::adaptive().step(10)).await;
    mock.script().always = Some(Fault::Hang);
    let started = Instant::now();
    // Paused time moves only while every task is idle, so finishing at all shows no spinning.
    let errors = burst(&sequence, 1000).await.into_iter().filter_map(Result::err);
    assert_eq!(errors.filter(|e| e.kind() == ErrorKind::TimedOut && e.is_retryable()).count(), 990);
    assert_eq!(started.elapsed(), 5 * SECOND);
    assert_eq!(mock.calls(), 2);
    mock.script().always = None;
    assert_eq!(sequence.next_id().await.unwrap(), 11);
}

#[tokio::test(start_paused = true)]
async fn cancelling_the_caller_who_set_off_a_refill_harms_nobody() {
    let (mock, sequence) = open(Policy::on_demand(1)).await;
    sequence.next_id().await.unwrap();
    mock.script().delay = 50 * MS;
    let first = tokio::spawn(draw(sequence.clone(), 1));
    sleep(MS).await;
    let others = [(); 3].map(|()| tokio::spawn(draw(sequence.clone(), 1)));
    sleep(MS).await;
    first.abort();
    let ids: Vec<i64> = join_all(others).await.into_iter().flat_map(Result::unwrap).collect();
    assert_eq!(ids, [2, 3, 4], "waiters are served in order");
    assert_eq!(mock.script().sizes, [1, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn callers_who_left_are_not_demand() {
    let (mock, sequence) = open(Policy::on_demand(10)).await;
    mock.script().always = Some(Fault::Fail);
    assert_eq!(kind(sequence.next_ids(1_000_000).await), ErrorKind::TimedOut);
    mock.script().always = None;
    assert_eq!(draw(sequence.clone(), 11).await, Vec::from_iter(1..=11));
    assert_eq!(mock.next_free().await, 21);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn tiny_steps_and_sixteen_threads_neither_repeat_nor_stall() {
    for policy in
        [1, 2, 3].into_iter().flat_map(|step| [Policy::fixed(step), Policy::on_demand(step)])
    {
        let (_, sequence) = open(policy).await;
        let threads = [(); 16].map(|()| {
            let sequence = sequence.clone();
            std::thread::spawn(move || {
                (0..500).map(|_| sequence.blocking_next_id().unwrap()).collect::<Vec<_>>()
            })
        });
        let drawn = threads.map(|thread| thread.join().unwrap());
        assert!(drawn.iter().all(|ids| ids.is_sorted()));
        assert_eq!(assert_no_repeats(drawn.concat()), 8000);
    }
}

#[tokio::test(start_paused = true)]
async fn batches_are_exact_and_take_few_reservations() {
    let (mock, sequence) = open(Policy::fixed(10)).await;
    let mut next = 1;
    for count in [10, 11, 1000, 1, MAX_BATCH] {
        let calls = mock.calls();
        let ids = sequence.next_ids(count).await.unwrap();
        assert_eq!(ids.len() as u64, count);
        assert_eq!(ids.ranges().collect::<Vec<_>>(), vec![next..next + count as i64; 1]);
        next += count as i64;
        assert!(mock.calls() - calls <= 2);
    }
    for count in [0, MAX_BATCH + 1, u64::MAX] {
        assert_eq!(kind(sequence.next_ids(count).await), ErrorKind::InvalidInput);
        assert_eq!(kind(sequence.blocking_next_ids(count)), ErrorKind::InvalidInput);
    }
    assert_eq!(sequence.next_id().await.unwrap(), next);
}

#[tokio::test(start_paused = true)]
async fn direct_ranges_pass_the_buffer_and_the_rate() {
    let mock = Mock::default();
    mock.restore(1).await;
    let allocator = Allocator::new(mock.clone());
    assert_eq!(allocator.reserve("k", 5).await.unwrap(), 1..6);
    assert_eq!(mock.next_free().await, 6, "it reserves what it gives and no more");
    let sequence = allocator.sequence("k").await.unwrap();
    mock.script().delay = MS;
    let ranges = join_all([(); 3].map(|()| allocator.reserve("k", 1_000_000))).await;
    assert_eq!(ranges[0].as_ref().unwrap(), &(1006..1_001_006));
    assert_eq!((sequence.try_next_id(), sequence.stats().issued()), (Some(6), 1));
    assert_eq!(mock.script().most_in_flight, 1);
    assert_eq!(kind(allocator.reserve("k", 0).await), ErrorKind::InvalidInput);
    assert_eq!(kind(allocator.reserve("other", 1).await), ErrorKind::UnknownKey);
    mock.restore(1).await;
    assert_eq!(kind(allocator.reserve("k", 1).await), ErrorKind::CounterMovedBack);
}

#[tokio::test(start_paused = true)]
async fn a_queue_of_direct_ranges_does_not_hold_up_a_prefetch() {
    let mock = Mock::default();
    let allocator = Allocator::new(mock.clone());
    let sequence = allocator.sequence_or_create("k", NewKey::default()).await.unwrap();
    mock.script().delay = 10 * MS;
    let ranges = join_all((0..100).map(|_| allocator.reserve("k", 7)));
    tokio::join!(ranges, async {
        sleep(15 * MS).await;
        sequence.next_ids(500).await.unwrap();
        sleep(40 * MS).await;
        assert!(sequence.stats().prefetched() > 0);
    });
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_waits_or_fails_leaves_the_buffer_to_small_callers() {
    let (mock, sequence) = open(Policy::fixed(1000)).await;
    sequence.next_ids(50).await.unwrap();
    mock.script().always = Some(Fault::Fail);
    let (batch, ()) = tokio::join!(sequence.next_ids(5000), async {
        sleep(SECOND).await;
        assert_eq!(sequence.try_next_id(), Some(51));
    });
    assert_eq!(kind(batch), ErrorKind::TimedOut);
    assert_eq!(draw(sequence.clone(), 949).await, Vec::from_iter(52..=1000));
}

#[tokio::test(start_paused = true)]
async fn small_callers_cannot_starve_a_batch() {
    let (mock, sequence) = open(Policy::fixed(100)).await;
    mock.script().delay = 10 * MS;
    let small = async {
        let mut ids = Vec::new();
        for _ in 0..100 {
            ids.extend(sequence.next_ids(30).await.unwrap());
            sleep(MS).await;
        }
        ids
    };
    let large = async {
        let started = Instant::now();
        let ids = sequence.next_ids(5000).await.unwrap();
        assert!(started.elapsed() <= 20 * MS, "it waited for more than two reservations");
        ids
    };
    let (small, large) = tokio::join!(small, large);
    assert_eq!(assert_no_repeats(large.chain(small)), 8000);
}

#[tokio::test(start_paused = true)]
async fn direct_ranges_merge_again_after_one_was_too_large() {
    let (mock, _) = open(Policy::on_demand(1)).await;
    mock.script().delay = MS;
    let allocator = Allocator::builder(mock.clone()).ceiling(1_000_000).build().unwrap();
    allocator.reserve("k", 1).await.unwrap();
    assert_eq!(allocator.reserve("k", 2_000_000).await.unwrap_err().ids_left(), Some(999_998));
    let calls = mock.calls();
    let ranges = join_all((0..100).map(|_| allocator.reserve("k", 10))).await;
    assert_eq!(assert_no_repeats(ranges.into_iter().flat_map(Result::unwrap)), 1000);
    assert_eq!(mock.calls() - calls, 1);
}

#[tokio::test]
async fn a_call_draws_nothing_until_it_is_awaited() {
    let (_, sequence) = open(Policy::adaptive()).await;
    let mut local = sequence.local();
    drop((sequence.next_id(), local.next_id()));
    let (first, second) = (sequence.next_id(), sequence.next_id());
    assert_eq!([second.await.unwrap(), first.await.unwrap()], [1, 2]);
}
