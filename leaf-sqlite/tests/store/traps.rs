use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use leaf_sqlite::{
    Allocator,
    ErrorKind::*,
    Key, NewKey, SqliteStore,
    backend::{Backend, Columns, CounterHolds, Layout, Request, Safety, SegmentStore},
};
use leaf_testkit::{
    assert_fails, assert_finds, assert_shares_a_counter, eventually, faults::Load, fresh_key,
    list_all, new_counter, take,
};
use sqlx::{Executor, Row};

use crate::{client, fresh, run};

#[tokio::test]
async fn a_replaced_or_deleted_file_is_not_counted_in() {
    let (url, _folder) = fresh();
    let path = url.strip_prefix("sqlite://").unwrap();
    let remove = || ["", "-wal", "-shm"].map(|end| std::fs::remove_file(format!("{path}{end}")));
    let store = SqliteStore::connect(&url).await.unwrap();
    let key = new_counter(&store, 1, 1).await;
    run(&url, format!("VACUUM INTO '{path}.copy'")).await;
    let _ = remove();
    std::fs::rename(format!("{path}.copy"), path).unwrap();
    assert_eq!(take(&store, &key, 5).await, 1..6);
    assert_eq!(take(&SqliteStore::connect(&url).await.unwrap(), &key, 5).await, 6..11);
    let _ = remove();
    assert_fails(store.reserve(&Request::new(key, 1)).await, UnknownKey, "no key");
}

#[tokio::test]
async fn only_creating_a_key_creates_the_file() {
    let (url, _folder) = fresh();
    let store = SqliteStore::connect(&url).await.unwrap();
    assert_fails(Allocator::new(store.clone()).sequence("a").await, UnknownKey, "no key");
    assert_eq!(list_all(&store, 10).await, []);
    assert!(!Path::new(url.strip_prefix("sqlite://").unwrap()).exists());
    new_counter(&store, 1, 1).await;
    assert_finds(&store, Safety::Safe, "synced (journal_mode=wal)").await;
}

#[tokio::test]
async fn a_commit_that_a_reader_blocks_gives_no_range() {
    let (url, _folder) = fresh();
    run(&url, "CREATE TABLE other (a)").await;
    let store = SqliteStore::connect(format!("{url}?leaf_timeout_ms=1000")).await.unwrap();
    let key = new_counter(&store, 1, 1).await;
    assert_finds(&store, Safety::Safe, "journal_mode=delete").await;
    let mut reader = client(&url).await;
    reader.execute("BEGIN; SELECT * FROM leaf_alloc").await.unwrap();
    assert!(store.reserve(&Request::new(key.clone(), 10)).await.unwrap_err().is_retryable());
    reader.execute("COMMIT").await.unwrap();
    assert_eq!((take(&store, &key, 10).await, take(&store, &key, 10).await), (1..11, 11..21));
}

#[tokio::test]
async fn a_counter_that_is_no_integer_is_refused() {
    let (url, _folder) = fresh();
    let store = SqliteStore::connect(&url).await.unwrap();
    let key = new_counter(&store, 1, 1).await;
    for value in ["'seven'", "1.5", "9223372036854775807 + 1", "-5", "x'31'"] {
        run(&url, format!("UPDATE leaf_alloc SET max_id = {value}")).await;
        assert_fails(store.reserve(&Request::new(key.clone(), 1)).await, InvalidData, "whole");
    }
}

#[tokio::test]
async fn bad_places_are_named() {
    let (url, _folder) = fresh();
    assert_eq!(SqliteStore::read_url("sqlite:a@b:c.db?x=1").unwrap().path(), "a@b:c.db");
    assert_fails(SqliteStore::connect("jdbc:sqlite:ids.db").await, InvalidInput, "JDBC");
    assert_fails(SqliteStore::connect("sqlite::memory:").await, InvalidInput, "MemoryStore");
    assert_fails(SqliteStore::connect(format!("{url}/x/y")).await, InvalidInput, "folder");
    assert_fails(SqliteStore::connect(format!("{url}?cache=shared")).await, InvalidInput, "cache");
    std::fs::write(url.strip_prefix("sqlite://").unwrap(), "some notes, ".repeat(20)).unwrap();
    assert_fails(SqliteStore::connect(&url).await, InvalidData, "not a database");
}

#[tokio::test]
async fn a_custom_table_is_shared_with_its_owner() {
    let (url, _folder) = fresh();
    run(&url, "CREATE TABLE ids (name TEXT COLLATE NOCASE, last INTEGER); INSERT INTO ids VALUES ('a', 0)").await;
    let open = |counter| {
        let layout = Layout::Custom(Columns::new("name", counter, CounterHolds::LastReserved));
        SqliteStore::builder(&url).layout(layout).table("ids").connect()
    };
    assert_fails(open("lost").await, InvalidInput, "no such column");
    let store = open("last").await.unwrap();
    assert_finds(&store, Safety::AtRisk, "unique index").await;
    let upper = Key::new("A").unwrap();
    assert_fails(store.create(&upper, &NewKey::default()).await, InvalidInput, "collation");
    assert!(store.create(&fresh_key(), &NewKey::default()).await.unwrap());
    let mut old = client(&url).await;
    assert_shares_a_counter(store, "a", async || {
        let sql = "UPDATE ids SET last = last + 10 WHERE name = 'a' RETURNING last";
        let last: i64 = old.fetch_all(sql).await.unwrap()[0].get(0);
        last - 9..last + 1
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn backup_is_restored() {
    let (url, _folder) = fresh();
    let mut load = Load::start::<SqliteStore>(&url).await;
    run(&url, "CREATE TABLE backup AS SELECT * FROM leaf_alloc").await;
    for _ in 0..leaf_testkit::faults::rounds() {
        load.expect_progress().await;
        run(&url, "REPLACE INTO leaf_alloc SELECT * FROM backup").await;
        load.expect_refusal_then_recover(SqliteStore::connect(&url).await.unwrap()).await;
    }
    load.finish("backup restored");
}

#[tokio::test(flavor = "multi_thread")]
async fn either_file_of_a_pair_is_restored() {
    use leaf_sqlite::backend::Side;
    use leaf_testkit::faults::witness::{Drill, repeat};

    let [(primary, _folder), (witness, _other_folder)] = [fresh(), fresh()];
    for (victim, url) in [(Side::Primary, &primary), (Side::Witness, &witness)] {
        new_counter(&SqliteStore::connect(url).await.unwrap(), 1, 1).await;
        run(url, "CREATE TABLE backup AS SELECT * FROM leaf_alloc").await;
        repeat(&format!("{victim} restored"), async |_| {
            let drill = Drill::start::<SqliteStore>(&primary, &witness, victim).await;
            run(url, "BEGIN IMMEDIATE; DELETE FROM leaf_alloc; INSERT INTO leaf_alloc SELECT * FROM backup; COMMIT").await;
            drill.restart_one();
            drill.expect_healing(victim).await;
drill.finish().await
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn overlapping_readers_do_not_starve_a_writer_under_a_rollback_journal() {
    const READ: Duration = Duration::from_millis(50);
    let (url, _folder) = fresh();
    run(&url, "CREATE TABLE other (a)").await;
    let store = SqliteStore::connect(&url).await.unwrap();
    let key = new_counter(&store, 1, 1).await;
    let reads = Arc::new(AtomicU32::new(0));
    let mut readers = tokio::task::JoinSet::new();
    for _ in 0..3 {
        let mut reader = client(&url).await;
        let reads = Arc::clone(&reads);
        readers.spawn(async move {
            loop {
                reader.execute("BEGIN; SELECT * FROM leaf_alloc").await.unwrap();
                tokio::time::sleep(READ).await;
                reader.execute("COMMIT").await.unwrap();
                reads.fetch_add(1, Relaxed);
            }
        });
        tokio::time::sleep(READ / 3).await;
    }
    for start in 1..=5 {
        let before = reads.load(Relaxed);
        eventually("the readers go on", async || (reads.load(Relaxed) > before + 6).then_some(()))
            .await;
        assert_eq!(take(&store, &key, 1).await, start..start + 1);
    }
}

/// A dump that is loaded while processes heal the same table leaves it so.
#[tokio::test]
async fn a_key_with_two_rows_hides_no_other_from_a_pair() {
    let [(primary, _folder), (witness, _other_folder)] = [fresh(), fresh()];
    let table = "CREATE TABLE leaf_alloc (biz_tag, max_id, step, description, update_time); \
                 INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES";
    run(&primary, format!("{table} ('a', 5, 1), ('a', 9, 1), ('b', 5, 1)")).await;
    run(&witness, format!("{table} ('a', 9, 1), ('b', 7, 1)")).await;
    let connect = async |url| SqliteStore::connect(url).await.unwrap();
    let pair = leaf_sqlite::WitnessedStore::new(connect(&primary).await, connect(&witness).await);
    assert_eq!(leaf_testkit::list_all(&pair, 10).await.last().unwrap().next_id(), 7);
    let lags = pair.lags(&["a", "b"].map(|name| name.parse().unwrap())).await;
    assert!(matches!(lags[..], [Err(_), Ok(Some(_))]), "{lags:?}");
}

#[tokio::test]
async fn a_key_that_a_trigger_blocks_fails_alone() {
    let (url, _folder) = fresh();
    run(
        &url,
        "CREATE TABLE leaf_alloc (biz_tag varchar(99), max_id bigint, step int);
        INSERT INTO leaf_alloc VALUES ('a', 1, 1), ('b', 1, 1), ('c', 1, 1), ('d', 1, 1);
        CREATE TRIGGER t BEFORE UPDATE ON leaf_alloc WHEN OLD.biz_tag = 'b' BEGIN SELECT RAISE(IGNORE); END",
    )
    .await;
    let store = SqliteStore::connect(&url).await.unwrap();
    let requests = ["a", "b", "c", "d"].map(|name| Request::new(name.parse().unwrap(), 10));
    let mut answers = store.reserve_many(&requests).await.unwrap();
    let denial = answers.remove(1).unwrap_err();
    assert_eq!((denial.kind(), denial.key()), (Denied, Some("b")), "{denial}");
    for answer in answers {
        assert_eq!(answer.unwrap().range(), Some(1..11));
    }
}
