use std::collections::HashSet;

use leaf_core::{Allocator, WitnessedStore, backend::SegmentStore};
use leaf_numbers::{Numbers, Restart};
use leaf_postgres::PostgresStore;
use leaf_testkit::{
    fresh_name,
    servers::{Database, shared_url},
    with_options,
};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

use crate::Clock;

/// How many of today's numbers a new process repeats, once last night's backup is restored.
async fn repeats_after_a_restore(has_witness: bool) -> usize {
    let url = shared_url(Database::Postgres);
    let [table, witness] = [(); 2].map(|()| fresh_name());
    let mut admin = PgConnection::connect(&url).await.unwrap();
    let clock = Clock::new("2026-12-24T22:00:00Z");
    let series = clock.series("{date:%F}-{n:6}", Restart::Day, "UTC");
    let one_process = async || {
        let connect =
            |table| PostgresStore::connect(with_options(&url, &format!("leaf_table={table}")));
        let mut store: Box<dyn SegmentStore> = Box::new(connect(&table).await.unwrap());
        if has_witness {
            store = Box::new(WitnessedStore::new(store, connect(&witness).await.unwrap()));
        }
        let numbers = Numbers::open_or_create(&Allocator::new(store), &series).await.unwrap();
        numbers.next_many_for("acme", 500).await.unwrap().into_iter().collect::<HashSet<_>>()
    };
    one_process().await;
    admin
        .execute(AssertSqlSafe(format!("CREATE TABLE {table}_backup AS TABLE {table}")))
        .await
        .unwrap();
    clock.set("2026-12-25T09:00:00Z");
    let before = one_process().await;
    let restore = format!("TRUNCATE {table}; INSERT INTO {table} TABLE {table}_backup");
    admin.execute(AssertSqlSafe(restore)).await.unwrap();
    one_process().await.intersection(&before).count()
}

#[tokio::test]
async fn a_backup_from_before_todays_key_repeats_numbers_only_without_a_witness() {
    assert_eq!(repeats_after_a_restore(true).await, 0);
    assert_eq!(repeats_after_a_restore(false).await, 500);
}
