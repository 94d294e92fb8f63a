use leaf_mysql::{MySqlStore, backend::Safety};
use leaf_testkit::{
    assert_finds, eventually,
    faults::{Load, Proxy, rounds},
    servers::{Database, PASSWORD, Process, Recipe},
};
use sqlx::Row;

use crate::run;

fn member(id: u32) -> Process {
    Recipe::new(Database::MySql)
        .args(&format!("--server-id={id} --log-bin=binlog --relay-log=relay --gtid-mode=ON"))
        .args("--enforce-gtid-consistency --plugin-load=semisync_source.so;semisync_replica.so")
        .args("--rpl-semi-sync-replica-enabled --rpl-semi-sync-source-timeout=4294967295")
        .start()
        .unwrap()
}

async fn replica_of(primary: &Process, id: u32) -> Process {
    let (replica, port) = (member(id), primary.port());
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
    run(&replica.url(), format!("DO WAIT_FOR_EXECUTED_GTID_SET('{written}', 60)")).await;
    replica
}

/// Applies what it has received, and only then takes writes.
async fn promote(replica: &Process) {
    let status = run(&replica.url(), "STOP REPLICA IO_THREAD; SHOW REPLICA STATUS").await;
    let received: String = status[0].get_unchecked("Retrieved_Gtid_Set");
    run(
        &replica.url(),
        format!(
            "DO WAIT_FOR_EXECUTED_GTID_SET('{received}', 60); STOP REPLICA; RESET REPLICA ALL;
        SET GLOBAL read_only = OFF"
        ),
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn semi_synchronous_replica_is_promoted() {
    let mut primary = member(1);
    let proxy = Proxy::start(&primary.url()).unwrap();
    let mut load = Load::start::<MySqlStore>(proxy.url()).await;
    for round in 0..rounds() {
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
    let proxy = Proxy::start(&primary.url()).unwrap();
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
