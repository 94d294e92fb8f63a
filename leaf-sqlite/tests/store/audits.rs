//! Setups that can repeat IDs, and must never be called safe.

use std::fs;

use leaf_sqlite::{ErrorKind::UnsafeStore, SqliteStore};
use leaf_testkit::{assert_fails, new_counter, take};

use crate::fresh;

#[tokio::test]
async fn a_file_with_two_names_is_refused() {
    let (url, _folder) = fresh();
    let path = url.strip_prefix("sqlite://").unwrap();
    new_counter(&SqliteStore::connect(&url).await.unwrap(), 1, 1).await;
    fs::hard_link(path, format!("{path}.link")).unwrap();
    assert_fails(SqliteStore::connect(&url).await, UnsafeStore, "hard link");
    fs::remove_file(format!("{path}.link")).unwrap();
    // SQLite follows this kind to the one log.
    std::os::unix::fs::symlink(path, format!("{path}.link")).unwrap();
    SqliteStore::connect(format!("{url}.link")).await.unwrap();
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_file_in_memory_is_at_risk() {
    // With no key, no file is made.
    let url = format!("sqlite:///dev/shm/{}", leaf_testkit::fresh_name());
    let store = SqliteStore::connect(url).await.unwrap();
    leaf_testkit::assert_finds(&store, leaf_sqlite::backend::Safety::AtRisk, "tmpfs").await;
}

#[tokio::test]
async fn a_dropped_store_leaves_its_file_whole() {
    let (url, _folder) = fresh();
    let key = new_counter(&SqliteStore::connect(&url).await.unwrap(), 1, 1).await;
    for start in 1..20 {
        assert_eq!(take(&SqliteStore::connect(&url).await.unwrap(), &key, 1).await.start, start);
        assert!(!fs::exists(format!("{}-wal", url.strip_prefix("sqlite://").unwrap())).unwrap());
    }
}

#[tokio::test]
async fn a_trigger_is_at_risk() {
    let (url, _folder) = fresh();
    let store = SqliteStore::connect(&url).await.unwrap();
    new_counter(&store, 1, 1).await;
    crate::run(&url, "CREATE TRIGGER t AFTER UPDATE ON leaf_alloc BEGIN SELECT 1; END").await;
    leaf_testkit::assert_finds(&store, leaf_sqlite::backend::Safety::AtRisk, "trigger").await;
}
