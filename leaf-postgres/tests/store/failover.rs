use std::time::Duration;

use leaf_postgres::{
    ErrorKind, PostgresStore,
    backend::{Request, Safety, SegmentStore, Side},
};
use leaf_testkit::{
    assert_fails, assert_finds, eventually,
    faults::{
        Load, Proxy, many_keys, rounds,
        witness::{Drill, repeat},
    },
    new_counter,
    servers::{Database, PASSWORD, Process, Recipe},
    with_options,
};
use tokio::task::JoinSet;

use crate::run;

fn recipe() -> Recipe {
    Recipe::new(Database::Postgres)
}

pub async fn standby_of(primary: &Process) -> Process {
    let port = primary.port();
    let copy = format!(
        "PGPASSWORD={PASSWORD} pg_basebackup -h 127.0.0.1 -p {port} -U leaf -D data -R -N -c fast"
    );
    let standby = recipe().without_setup().setup(copy).start().unwrap();
    wait_for_standby(primary, "state = 'streaming'").await;
    standby
}

async fn wait_for_standby(primary: &Process, condition: &str) {
    let query = format!("SELECT FROM pg_stat_replication WHERE {condition}");
    eventually(condition, async || run(&primary.url(), &query).await.pop()).await;
}

/// A query that waited for the promotion would hold a snapshot, which can block the last replay.
pub async fn promote(standby: &Process) {
    run(&standby.url(), "SELECT pg_promote(wait => false)").await;
    let query = "SELECT WHERE NOT pg_is_in_recovery()";
    eventually("the promotion", async || run(&standby.url(), query).await.pop()).await;
}

pub async fn make_synchronous(primary: &Process) {
    run(&primary.url(), "ALTER SYSTEM SET synchronous_standby_names = '*'").await;
    run(&primary.url(), "SELECT pg_reload_conf()").await;
    wait_for_standby(primary, "sync_state = 'sync'").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn synchronous_standby_is_promoted() {
    let mut primary = recipe().start().unwrap();
    let proxy = Proxy::start(&primary.url()).unwrap();
    let mut load = Load::start::<PostgresStore>(proxy.url()).await;
    for round in 0..rounds().max(2) {
        let standby = standby_of(&primary).await;
        make_synchronous(&primary).await;
        load.expect_progress().await;
        if round % 2 == 0 {
            assert!(primary.kill());
        } else {
            // Demoted, it keeps the allocators' connections open.
            run(&primary.url(), "ALTER SYSTEM SET default_transaction_read_only = on").await;
            run(&primary.url(), "SELECT pg_reload_conf()").await;
        }
        proxy.redirect(standby.port());
        load.expect_failures().await;
        promote(&standby).await;
        load.expect_progress().await;
        primary = standby;
    }
    load.finish("failover");
}

#[tokio::test(flavor = "multi_thread")]
async fn lagging_standby_is_promoted() {
    let mut primary = recipe().start().unwrap();
    let proxy = Proxy::start(&primary.url()).unwrap();
    let mut load = Load::start::<PostgresStore>(proxy.url()).await;
    for _ in 0..rounds() {
        let standby = standby_of(&primary).await;
        let store = PostgresStore::connect(proxy.url()).await.unwrap();
        assert_finds(&store, Safety::AtRisk, "asynchronous").await;
        promote(&standby).await;
        load.expect_progress().await;
        assert!(primary.kill());
        proxy.redirect(standby.port());
        load.expect_refusal_then_recover(store).await;
        primary = standby;
    }
    load.finish("lagging replica promoted");
}

#[tokio::test(flavor = "multi_thread")]
async fn witness_covers_a_standby_that_missed_the_last_reservation() {
    let [mut primary, witness] = [(); 2].map(|()| recipe().start().unwrap());
    let proxy = Proxy::start(&primary.url()).unwrap();
    repeat("last reservation lost", async |_| {
        let standby = standby_of(&primary).await;
        let drill = Drill::start::<PostgresStore>(proxy.url(), &witness.url(), Side::Primary).await;
        let url = primary.url();
        let detach = async {
            let query =
                "SELECT FROM pg_stat_replication WHERE replay_lsn = pg_current_wal_flush_lsn()";
            eventually("the standby catches up", async || run(&url, query).await.pop()).await;
            promote(&standby).await;
        };
        let fail_over = || {
            assert!(primary.kill());
            proxy.redirect(standby.port());
        };
        drill.lose_the_last_reservation(detach, fail_over).await;
        primary = standby;
        drill.finish().await
    })
    .await;
}

/// A cancel request would end the wait and report success.
#[tokio::test]
async fn a_commit_that_no_standby_confirms_gives_no_range() {
    let primary = recipe().start().unwrap();
    let mut standby = standby_of(&primary).await;
    make_synchronous(&primary).await;
    let url = with_options(&primary.url(), "options=-c%20statement_timeout=1000");
    let store = PostgresStore::connect(url).await.unwrap();
    assert_finds(&store, Safety::Safe, "synchronous standby").await;
    let key = new_counter(&store, 1, 1).await;
    assert!(standby.kill());
    assert_fails(store.reserve(&Request::new(key, 1)).await, ErrorKind::TimedOut, "did not answer");
}

#[tokio::test(flavor = "multi_thread")]
async fn commits_that_wait_for_an_absent_standby_stay_within_the_pool() {
    let primary = recipe().start().unwrap();
    let mut standby = standby_of(&primary).await;
    make_synchronous(&primary).await;
    let store = PostgresStore::connect(with_options(&primary.url(), "leaf_timeout_ms=500")).await;
    let sequences = many_keys::open_keys(store.unwrap(), 60, Duration::from_secs(5)).await;
    assert!(standby.kill());
    let stranded = "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    for _ in 0..2 {
        // One by one, so that the first batch cannot lock them all.
        let staggered = sequences.iter().zip(0..).map(|(sequence, number)| {
            let sequence = sequence.clone();
            async move {
                tokio::time::sleep(Duration::from_millis(20 * number)).await;
                sequence.next_ids(2).await
            }
        });
        assert!(staggered.collect::<JoinSet<_>>().join_all().await.iter().all(Result::is_err));
        assert_eq!(run(&primary.url(), stranded).await.len(), 7);
    }
    assert_fails(sequences[0].next_ids(2).await, ErrorKind::TimedOut, "synchronous replica");
    standby.restart().unwrap();
    let all_served = async || {
        many_keys::draw_from_each(&sequences).await.iter().all(Result::is_ok).then_some(())
    };
    eventually("every key is served", all_served).await;
}
