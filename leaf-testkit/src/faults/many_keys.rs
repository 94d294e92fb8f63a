//! Faults that it takes many keys to show. They count round trips and connections, and not time.

use std::time::Duration;

use futures_util::future::{join, join_all};
use leaf_core::{
    Allocator, Ids, Key, NewKey, Policy, Result, Sequence,
    backend::{Backend, SegmentStore},
};

use super::{Link, Proxy, support::connect};
use crate::{eventually, fresh_key, servers::Process, support::PATIENCE, with_options};

/// The most that any store opens, counting those with which a driver watches its server.
pub const MAX_CONNECTIONS: usize = 10;

/// Opens fresh keys whose every second ID needs the store.
pub async fn open_keys(store: impl SegmentStore, count: usize, timeout: Duration) -> Vec<Sequence> {
    let patient =
        Allocator::builder(store).policy(Policy::on_demand(1)).timeout(PATIENCE).build().unwrap();
    let keys: Vec<_> = (0..count).map(|_| (fresh_key(), NewKey::default())).collect();
    patient.store().create_many(&keys).await.expect("create_many");
    let builder = Allocator::builder(patient.store().clone()).policy(Policy::on_demand(1));
    let allocator = builder.timeout(timeout).build().unwrap();
    join_all(
        keys.iter().map(async |(key, _)| allocator.sequence(key).await.expect("the key opens")),
    )
    .await
}

/// Makes every key go to the store at once.
pub async fn draw_from_each(sequences: &[Sequence]) -> Vec<Result<Ids>> {
    join_all(sequences.iter().map(|sequence| sequence.next_ids(2))).await
}

pub async fn a_burst_of_keys_opens_far_away_and_outlasts_an_outage<S: Backend>(server: &Process) {
    const KEYS: usize = 1000;
    let proxy = Proxy::start(&server.url()).unwrap();
    // A write that times out on a busy machine may leave a gap, and only the outage is on trial.
    let store = connect::<S>(&with_options(proxy.url(), "leaf_timeout_ms=20000")).await;
    let builder = Allocator::builder(store).policy(Policy::on_demand(1));
    let allocator = builder.timeout(PATIENCE).build().unwrap();
    proxy.set_delay(Duration::from_millis(20));
    let open = |_| allocator.sequence_or_create(fresh_key(), NewKey::default());
    let sequences: Vec<_> =
        join_all((0..KEYS).map(open)).await.into_iter().map(Result::unwrap).collect();
    assert!(sequences.iter().all(|sequence| sequence.stats().failures() == 0));
    let trips = proxy.round_trips();
    let limit = KEYS as u64 / 2;
    assert!(
        trips < limit,
        "{KEYS} keys took {trips} round trips, not under {limit}: override the _many methods and limits"
    );
    assert!(proxy.connections() <= MAX_CONNECTIONS, "{} connections", proxy.connections());

    let accepted = proxy.accepted();
    proxy.set(Link::Cut);
    let outage = async {
        let has_tried = async || (proxy.accepted() > accepted).then_some(());
        eventually("the store tries to connect", has_tried).await;
        // The outage lasts, so that a store that does not back off makes many attempts.
        tokio::time::sleep(Duration::from_secs(3)).await;
        proxy.set(Link::Up);
    };
    for ids in join(draw_from_each(&sequences), outage).await.0 {
        assert_eq!(Vec::from_iter(ids.expect("the key is served")), [1, 2]);
    }
    let attempts = proxy.accepted() - accepted;
    assert!(attempts < 100, "{attempts} attempts to connect");
    assert!(proxy.connections() <= MAX_CONNECTIONS, "{} connections", proxy.connections());
}

/// `lock` holds the keys' rows until its result is dropped, and `count_sessions` says how many
/// statements of the store the server is running. The store should have a short timeout.
pub async fn locked_keys_fail_alone<T>(
    store: impl SegmentStore,
    lock: impl AsyncFnOnce(Vec<Key>) -> T,
    mut count_sessions: impl AsyncFnMut() -> usize,
) {
    let sequences = open_keys(store, 40, Duration::from_secs(10)).await;
    // Statements are prepared by now, which must not cost them their limit on waiting.
    for sequence in &sequences {
        sequence.next_ids(3).await.expect("next_ids");
    }
    let (locked, free) = sequences.split_at(10);
    let held = lock(locked.iter().map(|sequence| sequence.key().clone()).collect()).await;
    let mut most_sessions: usize = 0;
    let others = async {
        for _ in 0..40 {
            assert!(draw_from_each(free).await.iter().all(Result::is_ok));
            most_sessions = most_sessions.max(count_sessions().await);
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    for error in join(draw_from_each(locked), others).await.0.into_iter().map(Result::unwrap_err) {
        assert!(error.is_busy(), "{error}");
    }
    assert!((1..=8).contains(&most_sessions), "{most_sessions} statements were running");
    drop(held);
    assert!(draw_from_each(locked).await.iter().all(Result::is_ok));
}
