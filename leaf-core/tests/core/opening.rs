use futures_util::future::join_all;
use leaf_core::*;
use tokio::time::{sleep, timeout};

use crate::mock::*;

#[tokio::test(start_paused = true)]
async fn racing_opens_share_one_reservation_and_one_buffer() {
    let mock = Mock::default();
    mock.script().delay = 10 * MS;
    let allocator = Allocator::new(mock.clone());
    let opened =
        join_all((0..50).map(|_| allocator.sequence_or_create("k", NewKey::default()))).await;
    let ids = opened.into_iter().map(|sequence| sequence.unwrap().try_next_id().unwrap());
    assert_eq!(ids.collect::<Vec<_>>(), Vec::from_iter(1..=50));
    assert_eq!(allocator.sequence("k").await.unwrap().try_next_id(), Some(51));
    assert_eq!(mock.calls(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_failed_or_cancelled_open_keeps_nothing() {
    let mock = Mock::default();
    let allocator = Allocator::new(mock.clone());
    assert_eq!(kind(allocator.sequence("k").await), ErrorKind::UnknownKey);
    mock.restore(1).await;
    mock.script().always = Some(Fault::Hang);
    assert_eq!(kind(allocator.sequence("k").await), ErrorKind::TimedOut);
    assert!(timeout(MS, allocator.sequence("k")).await.is_err());
    sleep(MS).await;
    assert_eq!((allocator.stats().len(), alive_tasks(), mock.script().in_flight), (0, 0, 0));
    assert!(allocator.opened("k").is_none());
    mock.script().always = None;
    assert_eq!(allocator.sequence("k").await.unwrap().try_next_id(), Some(1));
}

#[tokio::test(start_paused = true)]
async fn a_key_that_only_reserve_has_used_is_not_created_again() {
    let mock = Mock::default();
    mock.restore(1).await;
    let allocator = Allocator::new(mock.clone());
    allocator.reserve("k", 5).await.unwrap();
    mock.script().memory = MemoryStore::new();
    assert_eq!(
        kind(allocator.sequence_or_create("k", NewKey::default()).await),
        ErrorKind::UnknownKey
    );
}

#[tokio::test(start_paused = true)]
async fn options_are_fixed_when_a_key_is_first_opened() {
    let allocator = Allocator::builder(Mock::default()).policy(Policy::fixed(7)).build().unwrap();
    let capped = Options::default().ceiling(100);
    let sequence = allocator.sequence_or_create_with("k", NewKey::default(), capped).await.unwrap();
    assert_eq!((sequence.stats().step(), sequence.stats().room()), (7, 93));
    assert!(
        allocator.sequence("k").await.is_ok() && allocator.sequence_with("k", capped).await.is_ok()
    );
    assert_eq!(
        kind(allocator.sequence_with("k", capped.ceiling(50)).await),
        ErrorKind::InvalidInput
    );
}

#[tokio::test(start_paused = true)]
async fn asking_whether_a_key_exists_does_not_fix_its_options() {
    let mock = Mock::default();
    mock.restore(1).await;
    let allocator = Allocator::new(mock);
    let capped = Options::default().ceiling(100);
    let (exists, opened) =
        tokio::join!(allocator.exists("k"), allocator.sequence_with("k", capped));
    assert!(exists.unwrap());
    assert_eq!(opened.unwrap().stats().buffered(), 100);
}

#[tokio::test]
async fn bad_names_and_options_are_refused() {
    let allocator = Allocator::new(Mock::default());
    for name in
        ["", " a", "a ", "a\u{3000}", "a\nb", "a\0", "a\u{85}b", &"x".repeat(129), &"订".repeat(43)]
    {
        assert_eq!(
            kind(allocator.sequence_or_create(name, NewKey::default()).await),
            ErrorKind::InvalidInput
        );
    }
    let options = Options::default();
    let policies = [
        Policy::fixed(0),
        Policy::on_demand(u64::MAX),
        Policy::adaptive().max_segment(0),
        Policy::fixed(1).prefetch_when_left(f64::NAN),
    ];
    let others = [
        options.ceiling(0),
        options.floor(-1),
        options.floor(9).ceiling(8),
        options.timeout(std::time::Duration::ZERO),
        options.timeout(std::time::Duration::MAX),
    ];
    for bad in policies.map(|policy| options.policy(policy)).into_iter().chain(others) {
        assert_eq!(
            kind(allocator.sequence_with("k", bad).await),
            ErrorKind::InvalidInput,
            "{bad:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_the_last_handle_ends_background_work() {
    let (mock, sequence) = open(Policy::adaptive()).await;
    mock.script().always = Some(Fault::Hang);
    sequence.next_ids(500).await.unwrap();
    sleep(MS).await;
    assert_eq!((alive_tasks(), mock.script().in_flight), (2 + TASKS_FOR_METRICS, 1));
    drop(sequence);
    sleep(MS).await;
    assert_eq!((alive_tasks(), mock.script().in_flight), (0, 0));
}

#[tokio::test]
async fn every_reserved_range_is_traced() {
    let log = std::sync::Arc::new(tempfile::NamedTempFile::new().unwrap());
    let subscriber =
        tracing_subscriber::fmt().with_ansi(false).with_max_level(tracing::Level::DEBUG);
    // Global, because tracing caches the interest of other tests' threads.
    tracing::subscriber::set_global_default(subscriber.with_writer(log.reopen().unwrap()).finish())
        .unwrap();
    let allocator = Allocator::new(Mock::default());
    allocator.sequence_or_create("traced", NewKey::default()).await.unwrap();
    let log = std::fs::read_to_string(log.path()).unwrap();
    let range = "leaf_core::ranges: reserved a range key=\"traced\" start=1 end=1001 host=\"";
    assert!(log.contains(range) && log.contains(&format!("pid={}", std::process::id())), "{log}");
}

#[test]
fn handles_can_be_shared_between_threads() {
    fn shareable<T: Clone + Send + Sync + 'static>() -> usize {
        size_of::<T>()
    }
    assert_eq!(
        [shareable::<Allocator>(), shareable::<Sequence>(), shareable::<Error>()],
        [size_of::<usize>(); 3]
    );
    assert!(shareable::<(Chained, TimeOrdered, Stats)>() > 0);
}
