use std::time::{Duration, Instant};

use leaf_core::backend::StoreQueue;
use leaf_postgres::{
    Allocator,
    ErrorKind::*,
    Key, NewKey, PostgresStore,
    backend::{Columns, CounterHolds, Layout, Request, Safety, SegmentStore},
};
use leaf_testkit::{
    assert_fails, assert_finds, assert_no_repeats, assert_shares_a_counter,
    faults::{Link, Proxy, many_keys},
    fresh_key, fresh_name, new_counter,
    servers::{Database, Recipe},
    take, with_options,
};
use sqlx::{Executor, Row};

use crate::{client, fresh_database, run};

#[tokio::test(flavor = "multi_thread")]
async fn racing_to_make_the_table_and_reserve_fails_under_no_isolation_level() {
    for level in ["read%5C%20committed", "repeatable%5C%20read", "serializable"] {
        let options = format!("options=-c%20default_transaction_isolation={level}");
        let url = with_options(&fresh_database().await, &options);
        let key = fresh_key();
        let mut racers = tokio::task::JoinSet::new();
        let mut stores = Vec::new();
        for _ in 0..32 {
            stores.push((PostgresStore::connect(&url).await.unwrap(), key.clone()));
        }
        for (store, key) in stores {
            racers.spawn(async move {
                store.create(&key, &NewKey::default()).await.unwrap();
                let mut ids = Vec::new();
                for _ in 0..10 {
                    ids.extend(take(&store, &key, 2).await);
                }
                ids
            });
        }
        assert_eq!(assert_no_repeats(racers.join_all().await.concat()), 640);
    }
}

#[tokio::test]
async fn select_and_update_are_enough_in_another_schema() {
    let url = fresh_database().await;
    let user = fresh_name();
    let named = with_options(&url, "leaf_table=Ids.counters");
    let owner = PostgresStore::connect(&named).await.unwrap();
    assert_fails(owner.create(&fresh_key(), &NewKey::default()).await, InvalidInput, "schema");
    run(&url, "CREATE SCHEMA \"Ids\"").await;
    let key = new_counter(&owner, 1, 1).await;
    run(
        &url,
        format!(
            "CREATE USER {user} PASSWORD 'p@ss/w%rd'; GRANT USAGE ON SCHEMA \"Ids\" TO {user};
        GRANT SELECT, UPDATE ON \"Ids\".counters TO {user}"
        ),
    )
    .await;
    let place = named.rsplit_once('@').unwrap().1;
    let connect =
        |password| PostgresStore::connect(format!("postgres://{user}:{password}@{place}"));
    assert_fails(connect("p@ss/w%rd").await, InvalidInput, "percent-encode");
    assert_fails(connect("wrong").await, Denied, "authentication failed");
    let store = connect("p%40ss%2Fw%25rd").await.unwrap();
    assert!(!store.create(&key, &NewKey::default()).await.unwrap());
    assert_eq!(take(&store, &key, 5).await, 1..6);
    assert_fails(store.create(&fresh_key(), &NewKey::default()).await, Denied, "permission");
}

#[tokio::test]
async fn the_audit_reads_the_table_and_the_server() {
    let server = Recipe::new(Database::Postgres).args("-c fsync=off").start().unwrap();
    let store = PostgresStore::connect(server.url()).await.unwrap();
    new_counter(&store, 1, 1).await;
    assert_finds(&store, Safety::AtRisk, "fsync is off").await;
    run(&server.url(), "ALTER TABLE leaf_alloc SET UNLOGGED").await;
    assert_fails(PostgresStore::connect(server.url()).await, UnsafeStore, "SET LOGGED");
    assert_eq!(crate::connect().await.audit().await.unwrap().safety(), Safety::Safe);
}

#[tokio::test]
async fn retries_behind_a_held_lock_do_not_pile_up_in_the_server() {
    let url = fresh_database().await;
    let key = new_counter(&PostgresStore::connect(&url).await.unwrap(), 1, 1).await;
    let store = PostgresStore::connect(with_options(&url, "leaf_timeout_ms=1000")).await.unwrap();
    let mut holder = client(&url).await;
    holder
        .execute("BEGIN; UPDATE leaf_alloc SET step = 2 WHERE biz_tag NOT LIKE '~%'")
        .await
        .unwrap();
    for _ in 0..3 {
        assert!(store.reserve(&Request::new(key.clone(), 1)).await.unwrap_err().is_retryable());
    }
    let waiting = "SELECT FROM pg_stat_activity \
                   WHERE wait_event_type = 'Lock' AND datname = current_database()";
    let none_wait = async || run(&url, waiting).await.is_empty().then_some(());
    leaf_testkit::eventually("no server process waits", none_wait).await;
    holder.execute("COMMIT").await.unwrap();
    assert_eq!(take(&store, &key, 1).await, 1..2);
}

#[tokio::test]
async fn a_custom_table_is_shared_with_its_owner() {
    let url = fresh_database().await;
    run(&url, "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
        CREATE TABLE ids (name text COLLATE loose, last integer, size smallint);
        INSERT INTO ids VALUES ('a', 0, 10), ('full', 2147483642, 10)").await;
    let columns = Columns::new("name", "last", CounterHolds::LastReserved).with_step("size");
    let builder = PostgresStore::builder(&url).layout(Layout::Custom(columns)).table("ids");
    let store = builder.connect().await.unwrap();
    assert_finds(&store, Safety::AtRisk, "unique index").await;
    let upper = Key::new("A").unwrap();
    assert_fails(store.reserve(&Request::new(upper.clone(), 1)).await, UnknownKey, "no key");
    assert_fails(store.create(&upper, &NewKey::default()).await, InvalidInput, "collation");

    let full = Allocator::new(store.clone()).sequence("full").await.unwrap();
    assert_eq!(full.next_ids(5).await.unwrap().last(), Some(i32::MAX.into()));
    assert_fails(full.next_id().await, Exhausted, "widen");
    // The store's connection has its statement prepared for the old type.
    run(&url, "ALTER TABLE ids ALTER last TYPE bigint").await;
    assert_eq!(take(&store, full.key(), 1).await.start, 1 << 31);
    let mut old = client(&url).await;
    assert_shares_a_counter(store, "a", async || {
        let sql = "UPDATE ids SET last = last + size WHERE name = 'a' RETURNING last::bigint";
        let last: i64 = old.fetch_all(sql).await.unwrap()[0].get(0);
        last - 9..last + 1
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn locked_rows_fail_alone() {
    let url = fresh_database().await;
    let lock = async |keys: Vec<Key>| {
        let mut holder = client(&url).await;
        let keys = keys.iter().map(Key::as_str).collect::<Vec<_>>();
        let sql = format!(
            "BEGIN; SELECT FROM leaf_alloc WHERE biz_tag IN ('{}') FOR UPDATE",
            keys.join("','")
        );
        holder.execute(sqlx::AssertSqlSafe(sql)).await.unwrap();
        holder
    };
    let running = "SELECT FROM pg_stat_activity WHERE state = 'active' \
                   AND datname = current_database() AND pid <> pg_backend_pid()";
    let store = PostgresStore::connect(&url).await.unwrap();
    many_keys::locked_keys_fail_alone(store, lock, async || run(&url, running).await.len()).await;
}

#[tokio::test]
async fn a_key_that_the_table_refuses_fails_alone_in_a_batch() {
    let url = fresh_database().await;
    run(&url, "CREATE TABLE ids (tenant integer PRIMARY KEY, next bigint CHECK (tenant <> 3 OR next < 5))").await;
    let layout = Layout::Custom(Columns::new("tenant", "next", CounterHolds::NextFree));
    let allocator = Allocator::new(
        PostgresStore::builder(&url).layout(layout).table("ids").connect().await.unwrap(),
    );
    let open = |key: &'static str| allocator.sequence_or_create(key, NewKey::default());
    let (a, refused, no_number, b) = tokio::join!(open("1"), open("3"), open("x"), open("2"));
    assert_eq!([a.unwrap().try_next_id(), b.unwrap().try_next_id()], [Some(1); 2]);
    assert_fails(refused, InvalidInput, "check constraint");
    assert_fails(no_number, InvalidInput, "integer");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_changed_password_is_not_tried_back_to_back() {
    let server = Recipe::new(Database::Postgres).start().unwrap();
    let proxy = Proxy::start(&server.url()).unwrap();
    let mut admin = client(&server.url()).await;
    let store = PostgresStore::connect(proxy.url()).await.unwrap();
    let sequences = many_keys::open_keys(store, 50, Duration::from_secs(60)).await;
    admin.execute("ALTER ROLE leaf PASSWORD 'another'").await.unwrap();
    proxy.set(Link::Cut);
    proxy.set(Link::Up);
    let accepted = proxy.accepted();
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(3) {
        for result in many_keys::draw_from_each(&sequences).await {
            assert_fails(result, Denied, "authentication failed");
        }
    }
    let allowed = 20 + 4 * started.elapsed().as_secs();
    assert!(proxy.accepted() - accepted <= allowed, "{} logins", proxy.accepted() - accepted);
}

#[tokio::test]
async fn a_key_that_a_trigger_blocks_fails_alone() {
    let deny = "RAISE insufficient_privilege";
    let unique = "ALTER TABLE leaf_alloc ADD PRIMARY KEY (biz_tag)";
    for (block, index) in [("RETURN NULL", ""), (deny, ""), (deny, unique)] {
        let url = fresh_database().await;
        let sql = format!(
            "CREATE TABLE leaf_alloc (biz_tag varchar(99), max_id bigint, step int);
        INSERT INTO leaf_alloc VALUES ('a', 1, 1), ('b', 1, 1), ('c', 1, 1), ('d', 1, 1);
        CREATE FUNCTION block() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {block}; END';
        CREATE TRIGGER t BEFORE UPDATE ON leaf_alloc FOR EACH ROW WHEN (OLD.biz_tag = 'b')
            EXECUTE FUNCTION block(); {index}"
        );
        run(&url, sql).await;
        let store = PostgresStore::connect(&url).await.unwrap();
        let requests = ["a", "b", "c", "d"].map(|name| Request::new(name.parse().unwrap(), 10));
        let mut answers = store.reserve_many(&requests).await.unwrap();
        let denial = answers.remove(1).unwrap_err();
        assert_eq!((denial.kind(), denial.key()), (Denied, Some("b")), "{denial}");
        for answer in answers {
            assert_eq!(answer.unwrap().range(), Some(1..11));
        }
    }
}

#[tokio::test]
async fn the_probe_fails_on_a_read_only_server() {
    let url = fresh_database().await;
    new_counter(&PostgresStore::connect(&url).await.unwrap(), 1, 1).await;
    let read_only = with_options(&url, "options=-cdefault_transaction_read_only%3Don");
    let store = PostgresStore::connect(read_only).await.unwrap();
    assert_fails(StoreQueue::new(store.clone()).try_writing().await, Unavailable, "read-only");
}

#[tokio::test]
async fn a_batch_notices_a_column_that_is_narrowed_or_widened() {
    let url = fresh_database().await;
    let store = PostgresStore::connect(&url).await.unwrap();
    let last = i64::from(i32::MAX) - 1;
    let keys = [new_counter(&store, last - 4, 1).await, new_counter(&store, last - 4, 1).await];
    store.get(&keys[0]).await.unwrap();
    let requests = keys.map(|key| Request::new(key, 10));
    crate::rewrite(&url, "ALTER TABLE leaf_alloc ALTER max_id TYPE int").await;
    for answer in store.reserve_many(&requests).await.unwrap() {
        assert_eq!(answer.unwrap().left(), 5);
    }
    crate::rewrite(&url, "ALTER TABLE leaf_alloc ALTER max_id TYPE bigint").await;
    for counter in
        store.get_many(&requests.each_ref().map(|request| request.key().clone())).await.unwrap()
    {
        assert!(counter.unwrap().unwrap().ceiling() > last);
    }
    for answer in store.reserve_many(&requests).await.unwrap() {
        assert_eq!(answer.unwrap().range(), Some(last - 4..last + 6));
    }
}

#[tokio::test]
async fn a_batch_leaves_alone_a_row_that_only_the_collation_matches() {
    let url = fresh_database().await;
    run(&url, "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
        CREATE TABLE leaf_alloc (biz_tag text COLLATE loose PRIMARY KEY, max_id bigint, step int);
        INSERT INTO leaf_alloc VALUES ('a', 1, 1), ('b', 1, 1)").await;
    let store = PostgresStore::connect(&url).await.unwrap();
    let requests = ["A", "b"].map(|name| Request::new(name.parse().unwrap(), 10));
    let mut answers = store.reserve_many(&requests).await.unwrap();
    assert_fails(answers.remove(0), UnknownKey, "no key");
    assert_eq!(answers.remove(0).unwrap().range(), Some(1..11));
    assert_eq!(take(&store, &"a".parse().unwrap(), 1).await, 1..2);
}
