//! What stops a store, and what does not.

use leaf_postgres::{
    PostgresStore, Recovery,
    backend::{History, Safety, SegmentStore, StoreQueue},
};
use leaf_testkit::{
    assert_finds, eventually,
    faults::{HistoryTrial, Proxy},
    fresh_name, new_counter,
    servers::{Database, PASSWORD, Process, Recipe},
    take, with_options,
};

use crate::{
    failover::{make_synchronous, promote, standby_of},
    fresh_database, pgbouncer, run,
};

type Trial = HistoryTrial<PostgresStore>;

fn recipe() -> Recipe {
    Recipe::new(Database::Postgres)
}

/// A server with the table, and a user `app` who has the manual's grants and may create keys.
async fn server_with_app(recipe: Recipe) -> Process {
    let server = recipe.start().unwrap();
    let table = PostgresStore::schema(server.url()).unwrap();
    let grants = "GRANT SELECT, UPDATE, INSERT ON leaf_alloc TO app";
    run(&server.url(), format!("{table} CREATE USER app PASSWORD '{PASSWORD}'; {grants}")).await;
    server
}

fn as_app(url: &str) -> String {
    url.replace("://leaf:", "://app:")
}

fn shell(server: &Process, script: &str) {
    let login =
        format!("PGHOST=127.0.0.1 PGPORT={} PGUSER=leaf PGPASSWORD={PASSWORD}", server.port());
    let script = format!("export {login} PGDATABASE=postgres; {script}");
    tokio::task::block_in_place(|| server.run(&script)).unwrap();
}

async fn restore_dumps(server: &Process, url: &str) {
    let mut trial = Trial::start(url).await;
    for (event, flags, restore) in [
        ("a dump with --clean", "--clean", "psql -1 -f dump"),
        ("a dump outside a transaction", "--clean", "psql -f dump"),
        ("a dump with --data-only", "--data-only", "psql -1 -c 'TRUNCATE leaf_alloc' -f dump"),
        (
            "rows inserted singly",
            "--data-only --inserts",
            "psql -c 'DELETE FROM leaf_alloc' -f dump",
        ),
    ] {
        shell(server, &format!("pg_dump {flags} > dump"));
        trial.expect_progress().await;
        shell(server, &format!("{restore} -v ON_ERROR_STOP=1"));
        trial.expect_stop_then_recover(event, "restored from a dump").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restored_dump_stops_the_store() {
    let server = server_with_app(recipe()).await;
    restore_dumps(&server, &as_app(&server.url())).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PgBouncer"]
async fn behind_a_pooler_a_dump_or_a_promotion_stops_the_store_and_a_restart_does_not() {
    let mut primary = server_with_app(recipe()).await;
    let proxy = Proxy::start(&primary.url()).unwrap();
    let port = proxy.url().rsplit_once(':').unwrap().1.split('/').next().unwrap().parse().unwrap();
    let pooler = pgbouncer::pooler(port, "app");
    restore_dumps(&primary, &pooler.url()).await;

    let mut trial = Trial::start(&pooler.url()).await;
    primary.restart().unwrap();
    trial.expect_no_stop("a restart behind a pooler").await;
    let standby = standby_of(&primary).await;
    promote(&standby).await;
    trial.expect_progress().await;
    assert!(primary.kill());
    proxy.redirect(standby.port());
    trial.expect_stop_then_recover("a promotion behind a pooler", "timeline").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn maintenance_and_restarts_stop_nothing() {
    let mut server = server_with_app(recipe()).await;
    let mut trial = Trial::start(&as_app(&server.url())).await;
    for chore in [
        "VACUUM FULL",
        "VACUUM FREEZE",
        "CLUSTER leaf_alloc USING leaf_alloc_pkey",
        "REINDEX TABLE leaf_alloc",
        "ALTER TABLE leaf_alloc ADD COLUMN note text DEFAULT ''",
    ] {
        run(&server.url(), chore).await;
        trial.expect_no_stop(chore).await;
    }
    server.restart().unwrap();
    trial.expect_no_stop("kill -9").await;
    shell(&server, "pg_ctl -D data -m fast stop");
    server.restart().unwrap();
    trial.expect_no_stop("a restart").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn only_an_asynchronous_promotion_stops_the_store() {
    let mut first = server_with_app(recipe()).await;
    let proxy = Proxy::start(&first.url()).unwrap();
    let mut trial = Trial::start(&as_app(proxy.url())).await;

    let mut second = standby_of(&first).await;
    make_synchronous(&first).await;
    trial.expect_progress().await;
    assert!(first.kill());
    proxy.redirect(second.port());
    promote(&second).await;
    trial.expect_no_stop("a synchronous failover").await;

    // The exemption is not inherited.
    let third = standby_of(&second).await;
    let store = PostgresStore::connect(as_app(proxy.url())).await.unwrap();
    assert_finds(&store, Safety::AtRisk, "run `leaf recover` in the failover's hook").await;
    promote(&third).await;
    trial.expect_progress().await;
    assert!(second.kill());
    proxy.redirect(third.port());
    trial.expect_stop_then_recover("an asynchronous failover", "timeline went from 2 to 3").await;
}

async fn catch_up(primary: &Process, standby: &Process) {
    let position: String =
        sqlx::Row::get_unchecked(&run(&primary.url(), "SELECT pg_current_wal_lsn()").await[0], 0);
    let query = format!("SELECT WHERE pg_last_wal_replay_lsn() >= '{position}'");
    eventually("the standby catches up", async || run(&standby.url(), &query).await.pop()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failover_that_the_user_calls_lossless_stops_nothing() {
    let mut primary = server_with_app(recipe()).await;
    let proxy = Proxy::start(&primary.url()).unwrap();
    let url = with_options(&as_app(proxy.url()), "leaf_failovers=lossless");
    let standby = standby_of(&primary).await;
    let mut trial = Trial::start(&url).await;
    assert_finds(&PostgresStore::connect(&url).await.unwrap(), Safety::Safe, "lossless").await;

    // A planned switch: nothing more reaches the old primary, and the standby catches up.
    proxy.redirect(standby.port());
    let others =
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = 'app'";
    eventually("the clients have left", async || {
        run(&primary.url(), others).await.is_empty().then_some(())
    })
    .await;
    catch_up(&primary, &standby).await;
    assert!(primary.kill());
    promote(&standby).await;
    trial.expect_no_stop("a lossless failover").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_point_in_time_recovery_stops_even_a_store_whose_failovers_are_lossless() {
    let mut primary = server_with_app(recipe()).await;
    let _standby = standby_of(&primary).await;
    make_synchronous(&primary).await;
    let proxy = Proxy::start(&primary.url()).unwrap();
    let mut trial =
        Trial::start(&with_options(&as_app(proxy.url()), "leaf_failovers=lossless")).await;
    let backup = format!(
        "PGPASSWORD={PASSWORD} pg_basebackup -h 127.0.0.1 -p {} -U leaf -D data -N -c fast && \
         touch data/recovery.signal && echo \"restore_command = 'false'\" > data/postgresql.auto.conf",
        primary.port()
    );
    let recovered = recipe().without_setup().setup(backup).ready("ready to accept connections");
    let recovered = recovered.start().unwrap();
    trial.expect_progress().await;
    assert!(primary.kill());
    proxy.redirect(recovered.port());
    trial.expect_stop_then_recover("a point-in-time recovery", "timeline").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_from_a_template_stops_the_store() {
    let server = server_with_app(recipe()).await;
    let admin = with_options(&server.url(), "dbname=template1");
    let mut trial = Trial::start(&as_app(&server.url())).await;
    let close = async || {
        run(&admin, "ALTER DATABASE postgres ALLOW_CONNECTIONS false").await;
        let end =
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'postgres'";
        eventually("nobody uses it", async || run(&admin, end).await.is_empty().then_some(()))
            .await;
    };
    close().await;
    run(&admin, "CREATE DATABASE copy TEMPLATE postgres").await;
    run(&admin, "ALTER DATABASE postgres ALLOW_CONNECTIONS true").await;
    trial.expect_no_stop("being copied").await;
    close().await;
    run(&admin, "ALTER DATABASE postgres RENAME TO old; ALTER DATABASE copy RENAME TO postgres")
        .await;
    trial.expect_stop_then_recover("a copy from a template", "copied from another database").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_logical_cut_over_stops_the_store() {
    let mut blue = server_with_app(recipe().args("-c wal_level=logical")).await;
    let green = server_with_app(recipe()).await;
    let proxy = Proxy::start(&blue.url()).unwrap();
    let mut trial = Trial::start(&as_app(proxy.url())).await;
    run(&blue.url(), "CREATE PUBLICATION counters FOR TABLE leaf_alloc").await;
    let subscribe =
        format!("CREATE SUBSCRIPTION counters CONNECTION '{}' PUBLICATION counters", blue.url());
    run(&green.url(), subscribe).await;
    let copied = "SELECT FROM pg_subscription_rel WHERE srsubstate IN ('s', 'r')";
    eventually("the table is copied", async || run(&green.url(), copied).await.pop()).await;
    run(&green.url(), "DROP SUBSCRIPTION counters").await;
    trial.expect_progress().await;
    assert!(blue.kill());
    proxy.redirect(green.port());
    trial.expect_stop_then_recover("a logical cut-over", "copied from another database").await;
}

/// As on Aurora, which refuses the functions for the log.
#[tokio::test(flavor = "multi_thread")]
async fn without_the_timeline_a_dump_still_stops_the_store() {
    let server = server_with_app(recipe()).await;
    run(&server.url(), "REVOKE EXECUTE ON FUNCTION pg_current_wal_lsn FROM PUBLIC").await;
    restore_dumps(&server, &as_app(&server.url())).await;
    let store = PostgresStore::connect(as_app(&server.url())).await.unwrap();
    assert_finds(&store, Safety::AtRisk, "pg_current_wal_lsn").await;
}

#[tokio::test]
async fn an_old_store_gains_its_mark_from_the_first_user_who_may_insert() {
    let url = fresh_database().await;
    run(&url, include_str!("format_1.sql")).await;
    let user = fresh_name();
    run(
        &url,
        format!(
            "CREATE USER {user} PASSWORD '{PASSWORD}'; GRANT SELECT, UPDATE ON leaf_alloc TO {user}"
        ),
    )
    .await;
    let limited =
        PostgresStore::connect(with_options(&url, &format!("user={user}&password={PASSWORD}")));
    let limited = limited.await.unwrap();
    let orders = "orders".parse().unwrap();
    assert_eq!(take(&limited, &orders, 1).await, 1006..1007);
    assert_finds(&limited, Safety::Safe, "no mark").await;

    assert_eq!(take(&PostgresStore::connect(&url).await.unwrap(), &orders, 1).await, 1007..1008);
    assert_eq!(limited.history().await.unwrap(), History::Intact);
    assert_eq!(leaf_testkit::list_all(&limited, 100).await.len(), 3);

    // This stops it needlessly, and needs no more than the least grants to put right.
    run(&url, "UPDATE leaf_alloc SET step = step").await;
    let queue = StoreQueue::new(limited);
    let request = leaf_postgres::backend::Request::new(orders, 1);
    assert!(queue.reserve(request.clone()).await.unwrap_err().is_history_change());
    Recovery::nothing_lost().run(&queue).await.unwrap();
    assert_eq!(queue.reserve(request).await.unwrap().range(), Some(1008..1009));
}

#[tokio::test]
async fn another_allocators_table_gets_a_mark_only_from_a_recovery() {
    let url = fresh_database().await;
    run(&url, "CREATE TABLE ids (name text PRIMARY KEY, last bigint)").await;
    let layout = "leaf_layout=custom&leaf_table=ids&leaf_key_column=name&leaf_counter_column=last&\
                  leaf_counter_holds=last_reserved";
    let store = PostgresStore::connect(with_options(&url, layout)).await.unwrap();
    let key = new_counter(&store, 1, 1).await;
    take(&store, &key, 1).await;
    assert_eq!(run(&url, "SELECT FROM ids").await.len(), 1);

    let other = PostgresStore::connect(with_options(&url, layout)).await.unwrap();
    Recovery::nothing_lost().run(&StoreQueue::new(other)).await.unwrap();
    assert_eq!(take(&store, &key, 1).await, 2..3);
    run(&url, "CREATE TEMP TABLE dump AS TABLE ids; DELETE FROM ids; INSERT INTO ids TABLE dump")
        .await;
    let refused = store.reserve(&leaf_postgres::backend::Request::new(key, 1)).await;
    assert!(refused.unwrap_err().is_history_change());
}
