use leaf_mysql::{
    MySqlStore,
    backend::{Safety, Side},
};
use leaf_testkit::{
    assert_finds, eventually,
    faults::{
        Load, Proxy, rounds,
        witness::{Drill, repeat},
    },
    servers::{Database, PASSWORD, Process, Recipe},
};
use sqlx::Row;

use crate::run;

pub fn member(id: u32) -> Process {
    Recipe::new(Database::MySql)
        .args(&format!("--server-id={id} --log-bin=binlog --relay-log=relay --gtid-mode=ON"))
        .args("--enforce-gtid-consistency --plugin-load=semisync_source.so;semisync_replica.so")
        .args("--rpl-semi-sync-replica-enabled --rpl-semi-sync-source-timeout=4294967295")
        .start()
        .unwrap()
}

/// Each new replica replays the whole history, so that must grow slowly.
fn slow_proxy(primary: &Process) -> Proxy {
    let proxy = Proxy::start(&primary.url()).unwrap();
    proxy.set_delay(std::time::Duration::from_millis(20));
    proxy
}

async fn wait_until_applied(replica: &Process, transactions: &str) {
    let wait = format!("SELECT 1 WHERE WAIT_FOR_EXECUTED_GTID_SET('{transactions}', 90) = 0");
    assert_eq!(run(&replica.url(), wait).await.len(), 1, "the replica did not catch up");
}

pub async fn replica_of(primary: &Process, id: u32) -> Process {
    let replica = member(id);
    let port = primary.port();
    run(
        &replica.url(),
        format!(
            "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {port},
            SOURCE_USER = 'leaf', SOURCE_PASSWORD = '{PASSWORD}', SOURCE_AUTO_POSITION = 1,
            GET_SOURCE_PUBLIC_KEY = 1;
        START REPLICA; SET GLOBAL super_read_only = ON"
        ),
    )
    .await;
    let written: String = run(&primary.url(), "SELECT @@gtid_executed").await[0].get_unchecked(0);
    wait_until_applied(&replica, &written).await;
    replica
}

/// Applies what it has received, and only then takes writes.
pub async fn promote(replica: &Process) {
    let status = run(&replica.url(), "STOP REPLICA IO_THREAD; SHOW REPLICA STATUS").await;
    let received: String = status[0].get_unchecked("Retrieved_Gtid_Set");
    wait_until_applied(replica, &received).await;
    run(&replica.url(), "STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = OFF").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn semi_synchronous_replica_is_promoted() {
    let mut primary = member(1);
    let proxy = slow_proxy(&primary);
    let mut load = Load::start::<MySqlStore>(proxy.url()).await;
    for round in 0..rounds().max(2) {
        let replica = replica_of(&primary, round + 2).await;
        run(&primary.url(), "SET GLOBAL rpl_semi_sync_source_enabled = ON").await;
        let store = MySqlStore::connect(primary.url()).await.unwrap();
        assert_finds(&store, Safety::Safe, "semi-synchronous").await;
        load.expect_progress().await;
        if round % 2 == 0 {
            assert!(primary.kill());
        } else {
            // Demoted, it keeps the allocators' connections open.
            run(&primary.url(), "SET GLOBAL super_read_only = ON").await;
        }
        proxy.redirect(replica.port());
        load.expect_failures().await;
        promote(&replica).await;
        load.expect_progress().await;
        primary = replica;
    }
    load.finish("failover");
}

#[tokio::test(flavor = "multi_thread")]
async fn lagging_replica_is_promoted() {
    let mut primary = member(1);
    let proxy = slow_proxy(&primary);
    let mut load = Load::start::<MySqlStore>(proxy.url()).await;
    for round in 0..rounds() {
        let replica = replica_of(&primary, round + 2).await;
        let connected = async || run(&primary.url(), "SHOW REPLICAS").await.pop();
        eventually("the replica connects", connected).await;
        let store = MySqlStore::connect(proxy.url()).await.unwrap();
        assert_finds(&store, Safety::AtRisk, "asynchronous").await;
        promote(&replica).await;
        load.expect_progress().await;
        assert!(primary.kill());
        proxy.redirect(replica.port());
        load.expect_refusal_then_recover(store).await;
        primary = replica;
    }
    load.finish("lagging replica promoted");
}

#[tokio::test(flavor = "multi_thread")]
async fn witness_covers_a_replica_that_missed_the_last_reservation() {
    let mut primary = member(1);
    let witness = Recipe::new(Database::MySql).start().unwrap();
    let proxy = slow_proxy(&primary);
    repeat("last reservation lost", async |round| {
        let replica = replica_of(&primary, round + 2).await;
        let drill = Drill::start::<MySqlStore>(proxy.url(), &witness.url(), Side::Primary).await;
        let url = primary.url();
        let detach = async {
            let written: String = run(&url, "SELECT @@gtid_executed").await[0].get_unchecked(0);
            wait_until_applied(&replica, &written).await;
            promote(&replica).await;
        };
        let fail_over = || {
            assert!(primary.kill());
            proxy.redirect(replica.port());
        };
        drill.lose_the_last_reservation(detach, fail_over).await;
        primary = replica;
        drill.finish().await
    })
    .await;
}
