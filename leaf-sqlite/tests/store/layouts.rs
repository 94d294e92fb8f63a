//! Tables that other allocators made, and go on using.

use leaf_sqlite::{ErrorKind::*, SqliteStore, backend::SegmentStore};
use leaf_testkit::{assert_fails, assert_shares_a_counter, new_counter, with_options};
use sqlx::{AssertSqlSafe, Executor, Row};

use crate::{client, fresh, run};

#[tokio::test]
async fn tinyid_and_cosid_tables_are_shared() {
    let (url, _folder) = fresh();
    run(&url, "CREATE TABLE cosid (name text PRIMARY KEY, last_max_id bigint NOT NULL, last_fetch_time bigint NOT NULL);
        CREATE TABLE tiny_id_info (biz_type text UNIQUE, max_id bigint, step int, delta int, update_time timestamp, version bigint NOT NULL)").await;
    let mut old = client(&url).await;
    for (layout, table, counter) in
        [("cosid", "cosid", "last_max_id"), ("tinyid", "tiny_id_info", "max_id")]
    {
        let store = SqliteStore::connect(with_options(&url, &format!("leaf_layout={layout}")))
            .await
            .unwrap();
        let key = new_counter(&store, 1, 1).await;
        assert_shares_a_counter(store.clone(), key.as_str(), async || {
            let sql = format!("UPDATE {table} SET {counter} = {counter} + 10 RETURNING {counter}");
            let last: i64 = old.fetch_all(AssertSqlSafe(sql)).await.unwrap()[0].get(0);
            last - 9..last + 1
        })
        .await;
        if layout == "tinyid" {
            let version: i64 =
                old.fetch_all("UPDATE tiny_id_info SET delta = 3 RETURNING version").await.unwrap()
                    [0]
                .get(0);
            assert!(version >= 100);
            assert_fails(
                store.reserve(&leaf_sqlite::backend::Request::new(key, 1)).await,
                InvalidData,
                "delta 3",
            );
        }
    }
}
