use std::time::Instant;

use leaf_core::*;
use tokio::runtime::{Builder, Runtime};

use crate::mock::*;

fn workers(count: usize) -> Runtime {
    Builder::new_multi_thread().worker_threads(count).enable_all().build().unwrap()
}

fn single_thread() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

#[test]
fn prefetch_progresses_while_tasks_loop_without_yielding() {
    for (runtime, tasks) in
        [(single_thread(), 1), (workers(1), 1), (workers(2), 1), (workers(2), 2)]
    {
        for use_local in [false, true] {
            let (mock, sequence) =
                runtime.block_on(open(Policy::fixed(MAX_BATCH).prefetch_when_left(1.0)));
            mock.script().delay = 2 * MS;
            let hog = |sequence: Sequence| async move {
                let mut local = sequence.local();
                for _ in 0..50_000_000 {
                    if sequence.stats().prefetched() > 0 {
                        return true;
                    }
                    if use_local { local.next_id().await } else { sequence.next_id().await }
                        .unwrap();
                }
                false
            };
            let hogs: Vec<_> = (0..tasks).map(|_| runtime.spawn(hog(sequence.clone()))).collect();
            assert!(hogs.into_iter().all(|hog| runtime.block_on(hog).unwrap()));
            assert_eq!(sequence.stats().waits(), 0);
        }
    }
}

#[test]
fn a_runtime_that_is_gone_gives_unavailable_after_the_buffered_ids() {
    let (_, sequence) = workers(1).block_on(open(Policy::fixed(10)));
    assert!((1..=10).all(|id| sequence.blocking_next_id().unwrap() == id));
    assert_eq!(kind(sequence.blocking_next_id()), ErrorKind::Unavailable);
}

#[test]
fn refills_move_to_the_next_runtime_before_anyone_waits() {
    let (_, sequence) = single_thread().block_on(open(Policy::fixed(100).prefetch_when_left(0.9)));
    for round in 0..5 {
        single_thread().block_on(async {
            for id in 1..=250 {
                assert_eq!(sequence.next_id().await.unwrap(), round * 250 + id);
                tokio::task::yield_now().await;
            }
        });
    }
    assert_eq!(sequence.stats().waits(), 0);
}

#[test]
fn a_caller_outlives_the_runtime_of_the_refill_that_it_waits_for() {
    let (ending, lasting) = (workers(1), workers(1));
    let (mock, sequence) = ending.block_on(open_with(Options::default().timeout(600 * SECOND)));
    mock.script().always = Some(Fault::Hang);
    let waiter = lasting.spawn(async move { sequence.next_ids(5000).await });
    while mock.script().in_flight == 0 {
        std::thread::yield_now();
    }
    mock.script().always = None;
    drop(ending);
    assert_eq!(lasting.block_on(waiter).unwrap().unwrap().len(), 5000);
}

#[test]
fn old_segments_are_still_dropped_after_a_move() {
    let policy = Policy::on_demand(10).max_age(200 * MS);
    let (_, sequence) = single_thread().block_on(open(policy));
    single_thread().block_on(async {
        sequence.next_ids(15).await.unwrap();
        let is_dropped = async || (sequence.stats().buffered() == 0).then_some(());
        leaf_testkit::eventually("the segment is dropped", is_dropped).await;
    });
}

#[test]
fn a_shutdown_wakes_those_who_wait() {
    let runtime = workers(1);
    let (mock, sequence) = runtime.block_on(open_with(Options::default().timeout(600 * SECOND)));
    mock.script().always = Some(Fault::Hang);
    let waiter = std::thread::spawn(move || kind(sequence.blocking_next_ids(5000)));
    while mock.script().in_flight == 0 {
        std::thread::yield_now();
    }
    drop(runtime);
    assert_eq!(waiter.join().unwrap(), ErrorKind::Unavailable);
}

#[tokio::test(start_paused = true)]
async fn blocking_the_only_thread_times_out_by_the_os_clock() {
    let (_, sequence) = open_with(Options::default().timeout(50 * MS)).await;
    let started = Instant::now();
    assert_eq!(kind(sequence.blocking_next_ids(5000)), ErrorKind::TimedOut);
    assert!(started.elapsed() >= 50 * MS);
}

#[test]
fn another_executor_can_wait_and_time_out() {
    fn spin_on<T>(future: impl Future<Output = T>) -> T {
        let mut future = std::pin::pin!(future);
        std::iter::repeat_with(|| futures_util::FutureExt::now_or_never(&mut future))
            .flatten()
            .next()
            .unwrap()
    }
    let runtime = workers(1);
    let (mock, sequence) = runtime.block_on(open_with(Options::default().timeout(SECOND)));
    assert_eq!(spin_on(sequence.next_ids(5000)).unwrap().len(), 5000);
    mock.script().always = Some(Fault::Hang);
    assert_eq!(kind(spin_on(sequence.next_ids(MAX_BATCH))), ErrorKind::TimedOut);
    assert_eq!(kind(spin_on(Allocator::new(mock).sequence("k"))), ErrorKind::Unavailable);
}

#[test]
fn keys_outlive_the_runtime_of_another_key() {
    let mock = Mock::default();
    let allocator = Allocator::builder(mock.clone()).policy(Policy::fixed(10)).build().unwrap();
    let (ending, paused, lasting) = (workers(1), single_thread(), workers(1));
    let open = |runtime: &Runtime, key| {
        runtime.block_on(allocator.sequence_or_create(key, NewKey::default())).unwrap()
    };
    let sequences = [open(&ending, "a"), open(&paused, "b"), open(&lasting, "c")];
    mock.script().delay = 50 * MS;
    for sequence in &sequences {
        sequence.blocking_next_ids(10).unwrap();
    }
    drop(ending);
    assert_eq!(sequences[2].blocking_next_ids(100).unwrap().len(), 100);
}
