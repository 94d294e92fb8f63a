//! What stops a store, and what does not.

use std::time::Duration;

use leaf_mysql::{
    MySqlStore,
    backend::{History, Request, Safety, SegmentStore},
};
use leaf_testkit::{
    assert_finds, eventually,
    faults::{HistoryTrial, Proxy},
    new_counter,
    servers::{Database, PASSWORD, Process, Recipe, shared_url},
    take, with_options,
};
use sqlx::Row;
use tokio::task::JoinSet;

use crate::{failover, fresh_database, on_both_servers, run};

type Trial = HistoryTrial<MySqlStore>;

on_both_servers! {
    a_restored_dump_stops_the_store
    maintenance_and_restarts_stop_nothing
    only_an_asynchronous_promotion_stops_the_store
    a_user_who_cannot_read_the_seal_goes_by_the_server
}

/// Makes the tables, and a user `app` who has the manual's grants and may create keys.
async fn add_app(server: &Process, database: Database) {
    let tables = MySqlStore::schema(server.url()).unwrap();
    let replication = match database {
        Database::MySql => "REPLICATION CLIENT, REPLICATION SLAVE",
        _ => "REPLICA MONITOR, REPLICATION MASTER ADMIN",
    };
    let grants = format!(
        "GRANT SELECT, UPDATE, INSERT ON leaf_alloc TO app; \
         GRANT SELECT, UPDATE ON _leaf_alloc_seal TO app; GRANT {replication} ON *.* TO app"
    );
    run(&server.url(), format!("{tables} CREATE USER app IDENTIFIED BY '{PASSWORD}'; {grants}"))
        .await;
}

async fn server_with_app(database: Database) -> Process {
    let server = Recipe::new(database).start().unwrap();
    add_app(&server, database).await;
    server
}

fn as_app(url: &str) -> String {
    url.replace("://leaf:", "://app:")
}

/// Runs a script in which `$DUMP` and `$LOAD` are the database's own tools, logged in to `server`.
fn shell(folder: &Process, server: &Process, database: Database, script: &str) {
    let login = format!("--no-defaults -h 127.0.0.1 -P {} -u leaf -p{PASSWORD}", server.port());
    let with =
        |dump: &str, load: &str| format!("DUMP='{dump} {login}' LOAD='{load} {login}'; {script}");
    let ran = tokio::task::block_in_place(|| match database {
        Database::MySql => folder.run_with("mysql-client", &with("mysqldump", "mysql")),
        _ => folder.run(&with("mariadb-dump", "mariadb")),
    });
    ran.unwrap();
}

async fn a_restored_dump_stops_the_store(database: Database) {
    let mut server = server_with_app(database).await;
    let proxy = Proxy::start(&server.url()).unwrap();
    let mut trial = Trial::start(&as_app(proxy.url())).await;
    shell(&server, &server, database, "$DUMP leaf > dump");
    trial.expect_progress().await;
    for event in ["a dump restored here", "the same dump again"] {
        shell(&server, &server, database, "$LOAD leaf < dump");
        trial.expect_stop_then_recover(event, "restored from a dump").await;
    }
    // The seal has had a new value since.
    shell(
        &server,
        &server,
        database,
        "sed -n '/Table structure for table .leaf_alloc./,$p' dump | grep -v 'OLD_\\|TEMP_LOG_BIN' | $LOAD leaf",
    );
    trial.expect_stop_then_recover("the counters' table alone", "restored from a dump").await;

    let elsewhere = server_with_app(database).await;
    shell(&server, &elsewhere, database, "$LOAD leaf < dump");
    assert!(server.kill());
    proxy.redirect(elsewhere.port());
    trial.expect_stop_then_recover("a dump restored elsewhere", "restored from a dump").await;
}

async fn maintenance_and_restarts_stop_nothing(database: Database) {
    let mut server = server_with_app(database).await;
    let proxy = Proxy::start(&server.url()).unwrap();
    let mut trial = Trial::start(&as_app(proxy.url())).await;
    for chore in [
        "ANALYZE TABLE leaf_alloc, _leaf_alloc_seal",
        "OPTIMIZE TABLE leaf_alloc, _leaf_alloc_seal",
        "UPDATE leaf_alloc SET max_id = max_id + 1000",
        "ALTER TABLE leaf_alloc ADD COLUMN note TEXT",
        "ALTER TABLE _leaf_alloc_seal FORCE, ALGORITHM = COPY",
    ] {
        run(&server.url(), chore).await;
        trial.expect_no_stop(chore).await;
    }
    server.run("chown -R $(id -u) data").unwrap();
    server.restart().unwrap();
    trial.expect_no_stop("chown and kill -9").await;

    // As a new container on the old volume.
    assert!(server.kill());
    let old = server.folder().display().to_string();
    let moved = Recipe::new(database)
        .setup(format!("rm -r data && cp -a {old}/data data"))
        .start()
        .unwrap();
    proxy.redirect(moved.port());
    trial.expect_no_stop("a new port").await;
}

fn member(database: Database, id: u32) -> Process {
    if database == Database::MySql {
        return failover::member(id);
    }
    let semi_sync = "--rpl-semi-sync-slave-enabled=ON --rpl-semi-sync-master-timeout=4294967295";
    let recipe =
        Recipe::new(database).args(&format!("--server-id={id} --log-bin=binlog --sync-binlog=1"));
    recipe.args("--relay-log=relay --log-slave-updates").args(semi_sync).start().unwrap()
}

async fn replica_of(primary: &Process, database: Database, id: u32) -> Process {
    if database == Database::MySql {
        return failover::replica_of(primary, id).await;
    }
    let replica = member(database, id);
    let follow = format!(
        "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {}, MASTER_USER = 'leaf', \
         MASTER_PASSWORD = '{PASSWORD}'; START SLAVE; SET GLOBAL read_only = ON",
        primary.port()
    );
    run(&replica.url(), follow).await;
    let written: String = run(&primary.url(), "SELECT @@gtid_binlog_pos").await[0].get_unchecked(0);
    run(&replica.url(), format!("SELECT MASTER_GTID_WAIT('{written}', 90)")).await;
    replica
}

async fn promote(replica: &Process, database: Database, is_primary_gone: bool) {
    if database == Database::MySql {
        return failover::promote(replica).await;
    }
    let has_applied_all = async || {
        let status = run(&replica.url(), "SHOW SLAVE STATUS").await.pop()?;
        let cell = |name: &str| status.get_unchecked::<String, _>(name);
        let is_cut_off = cell("Slave_IO_Running") != "Yes";
        (is_cut_off && cell("Read_Master_Log_Pos") == cell("Exec_Master_Log_Pos")).then_some(())
    };
    if is_primary_gone {
        eventually("the replica applies what it has", has_applied_all).await;
    }
    run(&replica.url(), "STOP SLAVE; RESET SLAVE ALL; SET GLOBAL read_only = OFF").await;
}

async fn only_an_asynchronous_promotion_stops_the_store(database: Database) {
    let mut first = member(database, 1);
    add_app(&first, database).await;
    let proxy = Proxy::start(&first.url()).unwrap();
    let mut second = replica_of(&first, database, 2).await;
    let mut trial = Trial::start(&as_app(proxy.url())).await;
    let switch = if database == Database::MySql { "source" } else { "master" };
    run(&first.url(), format!("SET GLOBAL rpl_semi_sync_{switch}_enabled = ON")).await;
    trial.expect_progress().await;
    assert!(first.kill());
    proxy.redirect(second.port());
    promote(&second, database, true).await;
    trial.expect_no_stop("a semi-synchronous failover").await;

    let third = replica_of(&second, database, 3).await;
    promote(&third, database, false).await;
    trial.expect_progress().await;
    assert!(second.kill());
    proxy.redirect(third.port());
    trial.expect_stop_then_recover("an asynchronous failover", "another server").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_clone_stops_the_store_though_its_failovers_are_synchronous() {
    const PLUGIN: &str = "INSTALL PLUGIN clone SONAME 'mysql_clone.so'";
    let mut primary = failover::member(1);
    add_app(&primary, Database::MySql).await;
    let _replica = failover::replica_of(&primary, 2).await;
    run(&primary.url(), format!("{PLUGIN}; SET GLOBAL rpl_semi_sync_source_enabled = ON")).await;
    let proxy = Proxy::start(&primary.url()).unwrap();
    let mut trial = Trial::start(&as_app(proxy.url())).await;
    let copy = primary.folder().join("copy").display().to_string();
    run(&primary.url(), format!("CLONE LOCAL DATA DIRECTORY = '{copy}'")).await;
    trial.expect_progress().await;
    let clone = Recipe::new(Database::MySql)
        .setup(format!("rm -r data && mv {copy} data"))
        .start()
        .unwrap();
    assert!(primary.kill());
    proxy.redirect(clone.port());
    trial.expect_stop_then_recover("a clone", "another server").await;
}

async fn a_user_who_cannot_read_the_seal_goes_by_the_server(database: Database) {
    let server = server_with_app(database).await;
    run(&server.url(), "REVOKE ALL ON _leaf_alloc_seal FROM app").await;
    let limited = MySqlStore::connect(as_app(&server.url())).await.unwrap();
    let key = new_counter(&limited, 1, 1).await;
    assert_eq!(limited.history().await.unwrap(), History::Intact);
    assert_finds(&limited, Safety::AtRisk, "_leaf_alloc_seal").await;

    // A user who can read it completes the mark, and both go on.
    let admin = MySqlStore::connect(server.url()).await.unwrap();
    assert_eq!([take(&admin, &key, 1).await, take(&limited, &key, 1).await], [1..2, 2..3]);
    run(&server.url(), "UPDATE leaf_alloc SET description = '7' WHERE biz_tag LIKE '~leaf/%'")
        .await;
    assert!(limited.reserve(&Request::new(key, 1)).await.unwrap_err().is_history_change());
}

#[tokio::test(flavor = "multi_thread")]
async fn processes_that_make_the_first_mark_together_stop_nothing() {
    for _ in 0..15 {
        let url = fresh_database(&shared_url(Database::MySql)).await;
        let start = |delay_ms: u64| {
            let url = with_options(&url, "leaf_timeout_ms=60000");
            async move {
                tokio::time::sleep(Duration::from_millis(5 * delay_ms)).await;
                let store = MySqlStore::connect(url).await.unwrap();
                take(&store, &new_counter(&store, 1, 1).await, 1).await;
                assert_eq!(store.history().await.unwrap(), History::Intact);
            }
        };
        (0..12).map(start).collect::<JoinSet<()>>().join_all().await;
    }
}
