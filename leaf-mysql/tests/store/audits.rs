//! Setups that can repeat IDs, and must never be called safe.

use leaf_mysql::{
    ErrorKind::*,
    MySqlStore, NewKey,
    backend::{Change, Request, Safety::*, SegmentStore},
};
use leaf_testkit::{
    assert_fails, assert_finds, eventually, fresh_key, new_counter,
    servers::{Database, Recipe},
    take, with_options,
};

use crate::{
    failover::{member, replica_of},
    on_both_servers, run,
};

on_both_servers!(a_server_that_changes_under_a_running_store);

async fn a_server_that_changes_under_a_running_store(database: Database) {
    let mut server = Recipe::new(database).args("--server-id=7 --relay-log=relay").start().unwrap();
    let url = server.url();
    let store = MySqlStore::connect(&url).await.unwrap();
    let key = new_counter(&store, 1, 1).await;
    let other = new_counter(&store, 1, 1).await;
    assert_eq!([take(&store, &key, 1).await, take(&store, &key, 1).await], [1..2, 2..3]);
    assert_eq!(store.audit().await.unwrap().safety(), Safe);

    // This user has every right, so the server itself would let it write.
    run(&url, "SET GLOBAL read_only = ON").await;
    let requests = [key.clone(), other].map(|key| Request::new(key, 1));
    let raise = Change::default().with_next_id(50);
    assert_fails(store.reserve(&requests[0]).await, Unavailable, "READ ONLY");
    assert_fails(store.reserve_many(&requests).await, Unavailable, "READ ONLY");
    assert_fails(store.update(&key, &raise).await, Unavailable, "READ ONLY");
    assert_fails(store.create(&fresh_key(), &NewKey::default()).await, Unavailable, "READ ONLY");
    run(&url, "SET GLOBAL read_only = OFF").await;
    assert_eq!(take(&store, &key, 1).await, 3..4);

    // It is never started: a stopped replica is one too.
    let follow = match database {
        Database::MariaDb => "CHANGE MASTER TO MASTER_HOST = '127.0.0.1'",
        _ => "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1'",
    };
    run(&url, follow).await;
    assert_finds(&store, AtRisk, "writable replica").await;
    run(&url, "RESET REPLICA ALL").await;

    run(
        &url,
        "CREATE TABLE inside (biz_tag char(9), max_id bigint, step int) ENGINE = MEMORY;
        CREATE VIEW ids AS SELECT * FROM inside",
    )
    .await;
    let view = MySqlStore::connect(with_options(&url, "leaf_table=ids")).await.unwrap();
    assert_finds(&view, AtRisk, "is a view").await;

    if database == Database::MySql {
        run(&url, "ALTER INSTANCE DISABLE INNODB REDO_LOG").await;
        assert_finds(&store, AtRisk, "redo log is off").await;
        run(&url, "ALTER INSTANCE ENABLE INNODB REDO_LOG").await;
    }
    server.restart().unwrap();
    run(&url, "SET GLOBAL innodb_flush_log_at_trx_commit = 0").await;
    assert_fails(store.reserve(&requests[0]).await, UnsafeStore, "a crash loses commits");
}

#[tokio::test]
async fn semi_synchronous_replication_is_safe_only_while_it_cannot_fall_back() {
    let primary = member(1);
    let url = primary.url();
    let store = MySqlStore::connect(primary.url()).await.unwrap();
    assert_finds(&store, AtRisk, "there may be an asynchronous replica").await;
    let replica = replica_of(&primary, 2).await;
    let set = async |setting: &str| {
        drop(run(&url, format!("SET GLOBAL rpl_semi_sync_source_{setting}")).await)
    };
    set("enabled = ON").await;
    eventually("it is safe", async || {
        (store.audit().await.unwrap().safety() == Safe).then_some(())
    })
    .await;

    set("wait_no_replica = OFF").await;
    assert_finds(&store, AtRisk, "wait_no_replica on, or add a witness").await;
    set("wait_no_replica = ON").await;
    run(&replica.url(), "STOP REPLICA").await;
    set("timeout = 1").await;
    new_counter(&store, 1, 1).await;
    set("timeout = 4294967295").await;
    assert_finds(&store, AtRisk, "fallen back").await;
}
