//! The queue, on paused time.

use std::ops::Range;

use leaf_core::*;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

use crate::{distant::*, mock::*};

fn start_opening(allocator: &Allocator, numbers: Range<usize>) -> JoinSet<Result<Sequence>> {
    let open = |(allocator, key): (Allocator, Key)| async move { allocator.sequence(key).await };
    numbers.map(|number| open((allocator.clone(), name(number)))).collect()
}

async fn open_all(allocator: &Allocator, numbers: Range<usize>) -> Vec<Sequence> {
    start_opening(allocator, numbers).join_all().await.into_iter().map(Result::unwrap).collect()
}

fn draw_from_each(sequences: &[Sequence], count: u64) -> JoinSet<Result<Ids>> {
    sequences
        .iter()
        .cloned()
        .map(|sequence| async move { sequence.next_ids(count).await })
        .collect()
}

fn on_demand(store: &Distant) -> Allocator {
    Allocator::builder(store.clone()).policy(Policy::on_demand(1)).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_keys_opens_in_bounded_turns_and_an_open_key_is_served_at_once() {
    for (keys, batch_keys, most_calls) in [(20_000, 500, 6), (1000, 1, 32)] {
        let store = Distant::with_keys(keys + 1, batch_keys).await;
        let allocator = on_demand(&store);
        let open = allocator.sequence(name(keys)).await.unwrap();
        let burst = start_opening(&allocator, 0..keys);
        for _ in 0..10 {
            let started = Instant::now();
            open.next_ids(2).await.unwrap();
            assert_eq!(started.elapsed(), ROUND_TRIP);
        }
        assert!(burst.join_all().await.iter().all(Result::is_ok));
        let server = store.server();
        assert!(server.most_in_flight <= most_calls && server.cancelled == 0);
        assert!(server.calls <= 2 * keys / batch_keys + 200, "{} calls", server.calls);
    }
}

#[tokio::test(start_paused = true)]
async fn keys_are_created_in_batches() {
    let store = Distant::with_keys(0, 500).await;
    let allocator = Allocator::new(store.clone());
    let create = async |number: usize| {
        let new = NewKey::default().with_first_id(number as i64 + 1);
        let sequence = allocator.sequence_or_create(name(number), new).await.unwrap();
        assert_eq!(sequence.try_next_id(), Some(number as i64 + 1));
    };
    futures_util::future::join_all((0..5000).map(create)).await;
    assert!(store.server().calls < 200, "{} calls", store.server().calls);
}

#[tokio::test(start_paused = true)]
async fn busy_open_keys_do_not_starve_a_new_one() {
    let store = Distant::with_keys(101, 2).await;
    let allocator = on_demand(&store);
    let busy = open_all(&allocator, 0..100).await.into_iter();
    let _load: JoinSet<_> = busy.map(|sequence| leaf_testkit::draw(sequence, 1000)).collect();
    sleep(SECOND).await;
    let started = Instant::now();
    allocator.sequence(name(100)).await.unwrap();
    assert!(started.elapsed() <= 4 * ROUND_TRIP);
}

#[tokio::test(start_paused = true)]
async fn steady_overload_is_named_and_wastes_no_turns() {
    // Three turns of ten keys take two round trips: 750 keys a second. 2000 a second are offered.
    let store = Distant::with_keys(60_000, 10).await;
    let (allocator, mut waves) = (Allocator::new(store.clone()), Vec::new());
    for wave in 0..3000 {
        waves.push(start_opening(&allocator, wave * 20..(wave + 1) * 20));
        sleep(10 * MS).await;
    }
    let mut opened = 0;
    for wave in waves.split_off(1000).into_iter().take(1500) {
        for result in wave.join_all().await {
            match result {
                Ok(_) => opened += 1,
                Err(error) => {
                    assert!(error.is_overloaded() && error.is_retryable(), "{error}");
                    assert!(error.to_string().contains("overloaded"), "{error}");
                }
            }
        }
    }
    assert!((750 * 15 * 9 / 10..20_000).contains(&opened), "{opened} opened in 15 seconds");
    assert_eq!(store.server().cancelled, 0);
}

#[tokio::test(start_paused = true)]
async fn work_that_nobody_waits_for_is_dropped_before_it_starts() {
    let store = Distant::with_keys(10_000, 10).await;
    let allocator = Allocator::new(store.clone());
    let burst = start_opening(&allocator, 0..10_000);
    sleep(MS).await;
    drop(burst);
    sleep(SECOND).await;
    let server = store.server();
    assert!(server.keys_asked <= 30 && server.cancelled == 0, "{} asked", server.keys_asked);
    assert_eq!((alive_tasks(), allocator.stats().len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn in_an_outage_the_store_is_probed_and_not_each_key() {
    let store = Distant::with_keys(3000, 500).await;
    let allocator =
        Allocator::builder(store.clone()).policy(Policy::on_demand(1)).timeout(6 * SECOND);
    let sequences = open_all(&allocator.build().unwrap(), 0..3000).await;
    store.server().failure = Some(ErrorKind::Unavailable);
    let calls = store.server().calls;
    for result in draw_from_each(&sequences, 2).join_all().await {
        let error = result.unwrap_err();
        assert!(error.to_string().contains("own words") && !error.is_overloaded(), "{error}");
    }
    let again = draw_from_each(&sequences, 2);
    sleep(2 * SECOND).await;
    assert!(store.server().calls - calls < 45, "{} calls", store.server().calls - calls);

    store.server().failure = None;
    let returned = Instant::now();
    assert!(again.join_all().await.iter().all(Result::is_ok));
    assert!(returned.elapsed() < SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_denial_reaches_every_caller_and_is_asked_again_with_backoff() {
    let store = Distant::with_keys(100, 500).await;
    let sequences = open_all(&on_demand(&store), 0..100).await;
    store.server().failure = Some(ErrorKind::Denied);
    let (calls, started) = (store.server().calls, Instant::now());
    while started.elapsed() < 10 * SECOND {
        let results = draw_from_each(&sequences, 2).join_all().await;
        assert!(results.into_iter().all(|result| kind(result) == ErrorKind::Denied));
    }
    assert!(store.server().calls - calls < 50, "{} logins", store.server().calls - calls);
    store.server().failure = None;
    assert!(draw_from_each(&sequences, 2).join_all().await.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn a_store_with_its_own_timeout_is_never_cut_off() {
    let store = Distant::with_keys(1, 500).await;
    store.server().is_silent = true;
    let error = Allocator::new(store.clone()).sequence(name(0)).await.unwrap_err();
    assert!(error.kind() == ErrorKind::TimedOut && !error.is_overloaded());
    sleep(6 * SECOND).await;
    let server = store.server();
    assert_eq!((server.calls, server.cancelled, server.in_flight, alive_tasks()), (1, 0, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn locked_keys_fail_alone_and_hold_few_turns() {
    let store = Distant::with_keys(200, 500).await;
    let allocator = on_demand(&store);
    let sequences = open_all(&allocator, 0..50).await;
    let (locked, free) = sequences.split_at(10);
    store.server().locked = locked.iter().map(|sequence| sequence.key().clone()).collect();
    let stuck = draw_from_each(locked, 2);
    for round in 0..30 {
        let started = Instant::now();
        assert!(draw_from_each(free, 2).join_all().await.iter().all(Result::is_ok));
        allocator.sequence(name(50 + round)).await.unwrap();
        assert!(started.elapsed() <= 6 * ROUND_TRIP, "{:?}", started.elapsed());
        sleep(100 * MS).await;
    }
    for error in stuck.join_all().await.into_iter().map(Result::unwrap_err) {
        assert!(error.is_busy() && error.to_string().contains("locked"), "{error}");
    }
    assert_eq!(store.server().most_waiting_for_locks, 2);
    assert!(free.iter().all(|sequence| sequence.stats().failures() == 0));
    store.server().locked.clear();
    assert!(draw_from_each(locked, 2).join_all().await.iter().all(Result::is_ok));
}

#[tokio::test(start_paused = true)]
async fn asking_whether_keys_exist_reserves_and_keeps_nothing() {
    let store = Distant::with_keys(100, 500).await;
    let allocator = Allocator::builder(store.clone()).floor(5).build().unwrap();
    let answers = futures_util::future::join_all((0..200).map(|n| allocator.exists(name(n)))).await;
    assert!(answers.into_iter().enumerate().all(|(n, exists)| exists.unwrap() == (n < 100)));
    assert_eq!((store.server().keys_asked, allocator.stats().len()), (200, 0));
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_was_mostly_an_outage_is_not_called_overload() {
    let store = Distant::with_keys(3000, 10).await;
    let sequences = open_all(&on_demand(&store), 0..3000).await;
    store.server().failure = Some(ErrorKind::Unavailable);
    let calls = draw_from_each(&sequences, 2);
    sleep(4400 * MS).await;
    store.server().failure = None;
    let errors: Vec<_> = calls.join_all().await.into_iter().filter_map(Result::err).collect();
    assert!((1..3000).contains(&errors.len()), "{} failed", errors.len());
    for error in errors {
        assert!(error.to_string().contains("own words") && !error.is_overloaded(), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_race_lost_in_a_crowd_is_not_called_a_lock() {
    let store = Distant::with_keys(3000, 10).await;
    let builder = Allocator::builder(store.clone()).policy(Policy::on_demand(1)).timeout(SECOND);
    let (allocator, mut sequences) = (builder.build().unwrap(), Vec::new());
    for start in (0..3000).step_by(100) {
        sequences.extend(open_all(&allocator, start..start + 100).await);
    }
    // Every key is passed over at its first try, as when another process got there first.
    store.server().locked.extend((0..3000).map(name));
    let calls = draw_from_each(&sequences, 2);
    sleep(900 * MS).await;
    store.server().locked.clear();
    let errors: Vec<_> = calls.join_all().await.into_iter().filter_map(Result::err).collect();
    // A lone call does wait for its lock.
    assert!(errors.len() > 1000 && errors.iter().filter(|error| error.is_busy()).count() <= 2);
}

#[tokio::test(start_paused = true)]
async fn direct_calls_and_refills_share_one_limit_and_their_batches() {
    let store = Distant::with_keys(6000, 500).await;
    let allocator = Allocator::new(store.clone());
    let burst = start_opening(&allocator, 0..3000);
    let reserve = |number| allocator.queue().reserve(backend::Request::new(name(number), 5));
    for answer in futures_util::future::join_all((3000..6000).map(reserve)).await {
        assert_eq!(answer.unwrap().range(), Some(1..6));
    }
    assert!(burst.join_all().await.iter().all(Result::is_ok));
    let server = store.server();
    assert!(server.most_in_flight <= 6 && server.calls < 60, "{} calls", server.calls);
}

#[tokio::test(start_paused = true)]
async fn direct_calls_do_not_wait_for_ever_for_a_store_that_is_away() {
    let store = Distant::with_keys(5000, 500).await;
    store.server().failure = Some(ErrorKind::Unavailable);
    let queue = backend::StoreQueue::new(store.clone());
    let started = Instant::now();
    let read = async |number| queue.get(&name(number)).await;
    for result in futures_util::future::join_all((0..5000).map(read)).await {
        leaf_testkit::assert_fails(result, ErrorKind::Unavailable, "own words");
    }
    assert!(started.elapsed() < 6 * SECOND && store.server().calls < 40);
}

#[tokio::test(start_paused = true)]
async fn keys_that_lose_every_batch_are_served_alone() {
    let store = Distant::with_keys(100, 500).await;
    let sequences = open_all(&on_demand(&store), 0..100).await;
    store.server().has_a_nearer_rival = true;
    assert!(draw_from_each(&sequences, 2).join_all().await.iter().all(Result::is_ok));
    assert!(sequences.iter().all(|sequence| sequence.stats().failures() == 0));
}
