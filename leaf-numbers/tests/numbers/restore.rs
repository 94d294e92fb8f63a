use std::{collections::HashSet, time::Duration};

use leaf_core::{Allocator, Recovery, WitnessedStore, backend::SegmentStore};
use leaf_numbers::{Numbers, Restart, Series};
use leaf_postgres::PostgresStore;
use leaf_testkit::{
    eventually, fresh_name,
    servers::{Database, shared_url},
    with_options,
};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

use crate::Clock;

async fn run(sql: String) {
    let mut admin = PgConnection::connect(&shared_url(Database::Postgres)).await.unwrap();
    admin.execute(AssertSqlSafe(sql)).await.unwrap();
}

async fn connect(table: &str, options: &str) -> PostgresStore {
    let url =
        with_options(&shared_url(Database::Postgres), &format!("leaf_table={table}{options}"));
    PostgresStore::connect(url).await.unwrap()
}

async fn restore(table: &str) {
    run(format!("TRUNCATE {table}; INSERT INTO {table} TABLE {table}_backup")).await;
}

/// How many of today's numbers a new process repeats, once last night's backup is restored.
async fn repeats_after_a_restore(has_witness: bool, options: &str) -> leaf_core::Result<usize> {
    let [table, witness] = [(); 2].map(|()| fresh_name());
    let clock = Clock::new("2026-12-24T22:00:00Z");
    let series = clock.series("{date:%F}-{n:6}", Restart::Day, "UTC");
    let one_process = async || -> leaf_core::Result<HashSet<String>> {
        let mut store: Box<dyn SegmentStore> = Box::new(connect(&table, options).await);
        if has_witness {
            store = Box::new(WitnessedStore::new(store, connect(&witness, "").await));
        }
        let numbers = Numbers::open_or_create(&Allocator::new(store), &series).await?;
        Ok(numbers.next_many_for("acme", 500).await?.into_iter().collect())
    };
    one_process().await.unwrap();
    run(format!("CREATE TABLE {table}_backup AS TABLE {table}")).await;
    clock.set("2026-12-25T09:00:00Z");
    let before = one_process().await.unwrap();
    restore(&table).await;
    Ok(one_process().await?.intersection(&before).count())
}

#[tokio::test]
async fn a_backup_from_before_todays_key_repeats_numbers_only_with_the_guard_off() {
    assert_eq!(repeats_after_a_restore(true, "").await.unwrap(), 0);
    assert!(repeats_after_a_restore(false, "").await.unwrap_err().is_history_change());
    assert_eq!(repeats_after_a_restore(false, "&leaf_allow_unsafe=true").await.unwrap(), 500);
}

#[tokio::test]
async fn one_backup_restored_twice_repeats_no_number_and_uses_no_series_up() {
    let table = fresh_name();
    let noon = |days: u64| {
        let now = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        std::time::SystemTime::UNIX_EPOCH
            + Duration::from_secs((now / 86_400 + days) * 86_400 + 43_200)
    };
    let daily = |time| {
        let series = Series::builder("orders", "{date:%F}-{n:4}").restart(Restart::Day);
        series.clock(move || time).build().unwrap()
    };
    let all = [daily(noon(0)), Series::builder("tickets", "T-{n:4}").build().unwrap()];
    let open = async |series: &Series| {
        Numbers::open_or_create(&Allocator::new(connect(&table, "").await), series).await.unwrap()
    };
    let running = [open(&all[0]).await, open(&all[1]).await];
    run(format!("CREATE TABLE {table}_backup AS TABLE {table}")).await;

    let mut issued: HashSet<String> = HashSet::new();
    for hours_since_the_backup in [0, 1, 2] {
        if hours_since_the_backup > 0 {
            run(format!("UPDATE {table}_backup SET update_time = update_time - interval '1 hour'"))
                .await;
            restore(&table).await;
            assert!(running[0].next_many(100).await.unwrap_err().is_history_change());
            Recovery::by_margin()
                .run(Allocator::new(connect(&table, "").await).queue())
                .await
                .unwrap();
        }
        for (series, running) in all.iter().zip(&running) {
            let mut numbers =
                eventually("it goes on", async || running.next_many(30).await.ok()).await;
            numbers.extend(open(series).await.next_many(30).await.unwrap());
            for number in numbers {
                assert!(
                    series.parse(&number).unwrap().counter() < 7000,
                    "{number} leaves little room"
                );
                assert!(issued.insert(number.clone()), "{number} came twice");
            }
        }
    }
    assert!(!open(&all[0]).await.next_for("new").await.unwrap().ends_with("-0001"));
    assert!(open(&daily(noon(2))).await.next().await.unwrap().ends_with("-0001"));
}
