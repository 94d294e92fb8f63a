//! Finding out whether the store takes writes.

use leaf_core::backend::StoreQueue;
use leaf_sqlite::SqliteStore;
use leaf_testkit::new_counter;
use sqlx::{Executor, Row};

use crate::{client, fresh, run};

/// A step that it had read could be older than the one that `leaf set-step` has just written.
#[tokio::test]
async fn the_probe_writes_no_step() {
    let (url, _folder) = fresh();
    let store = SqliteStore::connect(&url).await.unwrap();
    new_counter(&store, 1, 10).await;
    run(
        &url,
        "CREATE TABLE log (written);
        CREATE TRIGGER of_row AFTER UPDATE ON leaf_alloc BEGIN INSERT INTO log VALUES ('row'); END;
        CREATE TRIGGER of_step AFTER UPDATE OF step ON leaf_alloc BEGIN INSERT INTO log VALUES ('step'); END",
    )
    .await;
    StoreQueue::new(store.clone()).try_writing().await.unwrap();
    let log = client(&url).await.fetch_all("SELECT written FROM log").await.unwrap();
    let written: Vec<String> = log.iter().map(|row| row.get(0)).collect();
    assert_eq!(written, ["row"]);
}

/// Only a write that reaches the disk can find it full.
#[tokio::test]
async fn the_probe_reaches_the_file_in_a_table_that_keeps_no_time() {
    let (url, _folder) = fresh();
    run(&url, "CREATE TABLE leaf_alloc (biz_tag TEXT PRIMARY KEY, max_id INTEGER, step INTEGER)")
        .await;
    let store = SqliteStore::connect(&url).await.unwrap();
    new_counter(&store, 1, 10).await;
    let mut watcher = client(&url).await;
    let mut data_version =
        async || watcher.fetch_all("PRAGMA data_version").await.unwrap()[0].get::<i64, _>(0);
    let before = data_version().await;
    StoreQueue::new(store.clone()).try_writing().await.unwrap();
    assert_ne!(data_version().await, before);
}

#[tokio::test]
async fn the_probe_fails_while_another_process_holds_the_file() {
    let (url, _folder) = fresh();
    let store = SqliteStore::connect(format!("{url}?leaf_timeout_ms=2000")).await.unwrap();
    new_counter(&store, 1, 10).await;
    let mut holder = client(&url).await;
    holder.execute("BEGIN IMMEDIATE").await.unwrap();
    assert!(StoreQueue::new(store.clone()).try_writing().await.unwrap_err().blames_the_store());
}
