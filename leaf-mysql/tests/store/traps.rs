use leaf_core::backend::StoreQueue;
use leaf_mysql::{
    Allocator,
    ErrorKind::*,
    Key, MySqlStore, NewKey, Policy,
    backend::{Change, Request, Safety, SegmentStore},
};
use leaf_testkit::{
    assert_fails, assert_finds, assert_no_repeats, draw,
    faults::many_keys,
    fresh_key, fresh_name, new_counter,
    servers::{Database, PASSWORD, Recipe, shared_url},
    take, with_options,
};
use sqlx::{Executor, Row};

use crate::{client, fresh_database, on_both_servers, run};

on_both_servers! {
    a_batch_touches_no_other_rows_while_statistics_are_stale
    careless_server_settings_do_no_harm
    a_trigger_does_not_hide_the_counter
    a_key_that_a_trigger_blocks_fails_alone
    a_trigger_that_keeps_the_counter_back_gives_no_range
    the_probe_fails_on_a_read_only_server
    select_and_update_are_enough
    a_narrow_column_is_used_up_and_can_be_widened
    a_batch_notices_a_column_that_is_narrowed_or_widened
    a_batch_leaves_alone_a_row_that_only_the_collation_matches
    locked_rows_fail_alone
    a_locked_row_of_a_tiny_table_fails_alone
    a_lock_that_ends_during_a_batch_wastes_no_range
    tables_that_cannot_lock_rows_get_no_batches
}

async fn careless_server_settings_do_no_harm(database: Database) {
    let recipe = Recipe::new(database).args("--autocommit=0 --sql-mode=NO_BACKSLASH_ESCAPES");
    let server = recipe.start().unwrap();
    let url = server.url();
    let connect = async || MySqlStore::connect(&url).await.unwrap();
    for level in ["READ UNCOMMITTED", "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"] {
        run(&url, format!("SET GLOBAL TRANSACTION ISOLATION LEVEL {level}")).await;
        let key = fresh_key();
        let mut racers = tokio::task::JoinSet::new();
        for _ in 0..32 {
            let allocator = Allocator::builder(connect().await).policy(Policy::on_demand(2));
            let allocator = allocator.build().unwrap();
            let key = key.clone();
            racers.spawn(async move {
                let sequence = allocator.sequence_or_create(key, NewKey::default()).await.unwrap();
                let failures = sequence.stats().failures();
                let ids = draw(sequence.clone(), 20).await;
                assert_eq!(sequence.stats().failures(), failures);
                ids
            });
        }
        assert_eq!(assert_no_repeats(racers.join_all().await.concat()), 640);
    }

    run(&url, "SET GLOBAL max_prepared_stmt_count = 0").await;
    let store = connect().await;
    let key = new_counter(&store, 1, 1).await;
    for start in [1, 6, 11] {
        assert_eq!(take(&store, &key, 5).await, start..start + 5);
    }

    run(&url, "ALTER TABLE leaf_alloc MODIFY biz_tag varchar(21)").await;
    let long = Key::new("x".repeat(22)).unwrap();
    assert_fails(store.create(&long, &NewKey::default()).await, InvalidInput, "too long");

    assert_eq!(store.audit().await.unwrap().safety(), Safety::Safe);
    run(&url, "ALTER TABLE leaf_alloc ENGINE = MyISAM").await;
    assert_finds(&store, Safety::AtRisk, "MyISAM").await;
    run(&url, "ALTER TABLE leaf_alloc ENGINE = MEMORY").await;
    assert_fails(MySqlStore::connect(&url).await, UnsafeStore, "ENGINE=InnoDB");
    run(&url, "DROP TABLE leaf_alloc; SET GLOBAL innodb_flush_log_at_trx_commit = 2").await;
    assert_finds(&store, Safety::AtRisk, "power loss").await;
    run(&url, "SET GLOBAL innodb_flush_log_at_trx_commit = 0").await;
    assert_fails(MySqlStore::connect(&url).await, UnsafeStore, "leaf_allow_unsafe=true");
    MySqlStore::connect(with_options(&url, "leaf_allow_unsafe=true")).await.unwrap();
}

async fn a_trigger_does_not_hide_the_counter(database: Database) {
    let url = fresh_database(&shared_url(database)).await;
    let store = MySqlStore::connect(&url).await.unwrap();
    let key = new_counter(&store, 1, 1).await;
    run(
        &url,
        "CREATE TABLE log (id int AUTO_INCREMENT PRIMARY KEY) AUTO_INCREMENT = 700;
        CREATE TRIGGER t AFTER UPDATE ON leaf_alloc FOR EACH ROW INSERT INTO log VALUES (), ()",
    )
    .await;
    assert_eq!(store.audit().await.unwrap().safety(), Safety::Safe);
    for start in [1, 6, 11] {
        assert_eq!(take(&store, &key, 5).await, start..start + 5);
    }
}

async fn a_key_that_a_trigger_blocks_fails_alone(database: Database) {
    let url = fresh_database(&shared_url(database)).await;
    run(
        &url,
        "CREATE TABLE leaf_alloc (biz_tag varchar(99), max_id bigint, step int);
        INSERT INTO leaf_alloc VALUES ('a', 1, 1), ('b', 1, 1), ('c', 1, 1), ('d', 1, 1);
        CREATE TRIGGER t BEFORE UPDATE ON leaf_alloc FOR EACH ROW
            SET NEW.max_id = IF(OLD.biz_tag = 'b', OLD.max_id, NEW.max_id)",
    )
    .await;
    let store = MySqlStore::connect(&url).await.unwrap();
    let requests = ["a", "b", "c", "d"].map(|name| Request::new(name.parse().unwrap(), 10));
    let mut answers = store.reserve_many(&requests).await.unwrap();
    let denial = answers.remove(1).unwrap_err();
    assert_eq!((denial.kind(), denial.key()), (Denied, Some("b")), "{denial}");
    for answer in answers {
        assert_eq!(answer.unwrap().range(), Some(1..11));
    }
}

async fn a_trigger_that_keeps_the_counter_back_gives_no_range(database: Database) {
    for value in ["LEAST(NEW.max_id, 100)", "MOD(NEW.max_id, 100)"] {
        for is_batch in [false, true] {
            let url = fresh_database(&shared_url(database)).await;
            let store = MySqlStore::connect(&url).await.unwrap();
            let (full, low) = (new_counter(&store, 91, 1).await, new_counter(&store, 1, 1).await);
            let trigger = "CREATE TRIGGER t BEFORE UPDATE ON leaf_alloc FOR EACH ROW";
            run(&url, format!("{trigger} SET NEW.max_id = {value}")).await;
            let requests = [&full, &low].map(|key| Request::new(key.clone(), 20));
            let (refused, granted) = if is_batch {
                let queue = StoreQueue::new(store.clone());
                let [full, low] = requests;
                tokio::join!(queue.reserve(full), queue.reserve(low))
            } else {
                (store.reserve(&requests[0]).await, store.reserve(&requests[1]).await)
            };
            assert_fails(refused, Denied, "trigger");
            assert_eq!(granted.unwrap().range(), Some(1..21));
            assert!(store.get(&full).await.unwrap().unwrap().next_id() >= 91, "{value}");
        }
    }
}

async fn the_probe_fails_on_a_read_only_server(database: Database) {
    let server = Recipe::new(database).start().unwrap();
    let store = MySqlStore::connect(server.url()).await.unwrap();
    new_counter(&store, 1, 1).await;
    StoreQueue::new(store.clone()).try_writing().await.unwrap();
    run(&server.url(), "SET GLOBAL read_only = ON").await;
    assert_fails(StoreQueue::new(store.clone()).try_writing().await, Unavailable, "READ ONLY");
}

async fn select_and_update_are_enough(database: Database) {
    let url = fresh_database(&shared_url(database)).await;
    let key = new_counter(&MySqlStore::connect(&url).await.unwrap(), 1, 1).await;
    let user = fresh_name();
    run(&url, format!("CREATE USER {user} IDENTIFIED BY 'p@ss/w%rd'; GRANT SELECT, UPDATE ON leaf_alloc TO {user}")).await;
    let scheme = database.name();
    let place = url.rsplit_once('@').unwrap().1;
    let connect = |password| MySqlStore::connect(format!("{scheme}://{user}:{password}@{place}"));
    assert_fails(connect("p@ss/w%rd").await, InvalidInput, "percent-encode");
    assert_fails(connect(PASSWORD).await, Denied, "denied");
    let store = connect("p%40ss%2Fw%25rd").await.unwrap();
    assert!(!store.create(&key, &NewKey::default()).await.unwrap());
    assert_eq!(take(&store, &key, 5).await, 1..6);
    assert_fails(store.create(&fresh_key(), &NewKey::default()).await, Denied, "INSERT");
}

async fn a_narrow_column_is_used_up_and_can_be_widened(database: Database) {
    let url = fresh_database(&shared_url(database)).await;
    let store = MySqlStore::connect(&url).await.unwrap();
    let last = i64::from(i32::MAX) - 1;
    let key = new_counter(&store, last - 5, 1000).await;
    take(&store, &key, 1).await;
    run(&url, "ALTER TABLE leaf_alloc MODIFY max_id int").await;
    let request = Request::new(key.clone(), 1000);
    assert_eq!(store.reserve(&request).await.unwrap().left(), 5);
    let sequence = Allocator::new(store.clone()).sequence(&key).await.unwrap();
    assert_eq!(draw(sequence.clone(), 5).await, (last - 4..=last).collect::<Vec<_>>());
    assert_fails(sequence.next_id().await, Exhausted, "widen");
    let raise = Change::default().with_next_id(1 << 40);
    assert_fails(store.update(&key, &raise).await, InvalidInput, "range");
    run(&url, "ALTER TABLE leaf_alloc MODIFY max_id bigint").await;
    assert_eq!(sequence.next_id().await.unwrap(), last + 1);
    run(&url, "ALTER TABLE leaf_alloc MODIFY max_id double").await;
    assert_fails(MySqlStore::connect(&url).await, InvalidData, "BIGINT");
}

async fn a_batch_notices_a_column_that_is_narrowed_or_widened(database: Database) {
    let url = fresh_database(&shared_url(database)).await;
    let store = MySqlStore::connect(&url).await.unwrap();
    let last = i64::from(i32::MAX) - 1;
    let keys = [new_counter(&store, last - 4, 1).await, new_counter(&store, last - 4, 1).await];
    store.get(&keys[0]).await.unwrap();
    let requests = keys.map(|key| Request::new(key, 10));
    run(&url, "ALTER TABLE leaf_alloc MODIFY max_id int").await;
    for answer in store.reserve_many(&requests).await.unwrap() {
        assert_eq!(answer.unwrap().left(), 5);
    }
    run(&url, "ALTER TABLE leaf_alloc MODIFY max_id bigint").await;
    for counter in
        store.get_many(&requests.each_ref().map(|request| request.key().clone())).await.unwrap()
    {
        assert!(counter.unwrap().unwrap().ceiling() > last);
    }
    for answer in store.reserve_many(&requests).await.unwrap() {
        assert_eq!(answer.unwrap().range(), Some(last - 4..last + 6));
    }
}

async fn a_batch_leaves_alone_a_row_that_only_the_collation_matches(database: Database) {
    let url = fresh_database(&shared_url(database)).await;
    run(
        &url,
        "CREATE TABLE leaf_alloc (biz_tag varchar(99) PRIMARY KEY, max_id bigint, step int);
        INSERT INTO leaf_alloc VALUES ('a', 1, 1), ('b', 1, 1)",
    )
    .await;
    let store = MySqlStore::connect(&url).await.unwrap();
    let requests = ["A", "b"].map(|name| Request::new(name.parse().unwrap(), 10));
    let mut answers = store.reserve_many(&requests).await.unwrap();
    assert_fails(answers.remove(0), UnknownKey, "no key");
    assert_eq!(answers.remove(0).unwrap().range(), Some(1..11));
    assert_eq!(take(&store, &"a".parse().unwrap(), 1).await, 1..2);
}

async fn locked_rows_fail_alone(database: Database) {
    let url = fresh_database(&shared_url(database)).await;
    let lock = async |keys: Vec<Key>| {
        let mut holder = client(&url).await;
        holder.execute("BEGIN").await.unwrap();
        for key in keys {
            let sql = format!("SELECT 1 FROM leaf_alloc WHERE biz_tag = '{key}' FOR UPDATE");
            holder.execute(sqlx::AssertSqlSafe(sql)).await.unwrap();
        }
        holder
    };
    let running = "SELECT 1 FROM information_schema.processlist \
                   WHERE db = DATABASE() AND command <> 'Sleep' AND id <> CONNECTION_ID()";
    let store = MySqlStore::connect(&url).await.unwrap();
    many_keys::locked_keys_fail_alone(store, lock, async || run(&url, running).await.len()).await;
}

/// The planner would rather scan such a table than use its index.
async fn a_locked_row_of_a_tiny_table_fails_alone(database: Database) {
    let secondary_key = "DROP PRIMARY KEY, ADD id int AUTO_INCREMENT PRIMARY KEY, \
                         MODIFY biz_tag varchar(128) NOT NULL UNIQUE";
    for layout in ["ENGINE = InnoDB", secondary_key] {
        let url = fresh_database(&shared_url(database)).await;
        let store = MySqlStore::connect(&url).await.unwrap();
        let locked = new_counter(&store, 1, 1).await;
        run(&url, format!("ALTER TABLE leaf_alloc {layout}")).await;
        let mut requests = vec![Request::new(locked.clone(), 10)];
        let mut holder = client(&url).await;
        for rows in 2..=8 {
            requests.push(Request::new(new_counter(&store, 1, 1).await, 10));
            let lock = format!(
                "ANALYZE TABLE leaf_alloc; BEGIN; \
             SELECT 1 FROM leaf_alloc WHERE biz_tag = '{locked}' FOR UPDATE"
            );
            holder.execute(sqlx::AssertSqlSafe(lock)).await.unwrap();
            for size in 2..=rows {
                let answers = store.reserve_many(&requests[..size]).await;
                let answers =
                    answers.unwrap_or_else(|error| panic!("{size} of {rows} rows: {error}"));
                assert!(answers[0].as_ref().is_err_and(|error| error.is_busy()));
                assert!(answers[1..].iter().all(Result::is_ok), "{answers:?}");
            }
            holder.execute("COMMIT").await.unwrap();
        }
    }
}

async fn a_lock_that_ends_during_a_batch_wastes_no_range(database: Database) {
    let url = fresh_database(&shared_url(database)).await;
    let store = MySqlStore::connect(&url).await.unwrap();
    let count = store.limits().max_batch_keys();
    let keys: Vec<_> = (0..count).map(|_| (fresh_key(), NewKey::default())).collect();
    store.create_many(&keys).await.unwrap();
    let requests: Vec<_> = keys.iter().map(|(key, _)| Request::new(key.clone(), 10)).collect();

    let mut holder = client(&url).await;
    let lock_briefly = async {
        loop {
            let sql = "BEGIN; SELECT COUNT(*) FROM leaf_alloc FOR UPDATE; DO SLEEP(0.003); COMMIT; \
                       DO SLEEP(0.003)";
            // MariaDB's SKIP LOCKED queues for an instant, which can look like a deadlock.
            if let Err(error) = holder.execute(sql).await {
                assert!(error.to_string().contains("Deadlock"), "{error}");
            }
        }
    };
    let (mut next_ids, mut busy) = (vec![1; count], 0);
    let reserve = async {
        for _ in 0..200 {
            for (answer, next) in
                store.reserve_many(&requests).await.unwrap().iter().zip(&mut next_ids)
            {
                match answer {
                    Ok(answer) => {
                        assert_eq!(answer.range(), Some(*next..*next + 10));
                        *next += 10;
                    }
                    Err(error) => {
                        assert!(error.is_busy(), "{error}");
                        busy += 1;
                    }
                }
            }
        }
    };
    tokio::select! { () = reserve => {}, () = lock_briefly => {} }
    assert!(busy > 0, "no batch met a lock");
    assert!(next_ids.iter().all(|next| *next > 1), "some key was never served");
}

async fn tables_that_cannot_lock_rows_get_no_batches(database: Database) {
    let url = fresh_database(&shared_url(database)).await;
    let store = MySqlStore::connect(&url).await.unwrap();
    let key = new_counter(&store, 1, 1).await;
    for (change, takes_batches) in
        [("ENGINE = MyISAM", false), ("ENGINE = InnoDB", true), ("DROP PRIMARY KEY", false)]
    {
        run(&url, format!("ALTER TABLE leaf_alloc {change}")).await;
        store.get(&key).await.unwrap();
        assert_eq!(store.limits().max_batch_keys() > 1, takes_batches, "{change}");
        let sequences =
            many_keys::open_keys(store.clone(), 5, std::time::Duration::from_secs(60)).await;
        assert!(many_keys::draw_from_each(&sequences).await.iter().all(Result::is_ok));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn eight_allocators_draw_ten_million_ids() {
    let key = fresh_key();
    let mut tasks = tokio::task::JoinSet::new();
    for _ in 0..8 {
        let allocator = Allocator::new(crate::connect().await);
        let key = key.clone();
        tasks.spawn(async move {
            draw(allocator.sequence_or_create(key, NewKey::default()).await.unwrap(), 1_250_000)
                .await
        });
    }
    assert_eq!(assert_no_repeats(tasks.join_all().await.concat()), 10_000_000);
}

/// A range that waits for its turn at a witness makes these calls again and again.
#[tokio::test]
async fn refusals_and_reads_of_our_own_records_leave_the_catalog_alone() {
    let recipe = Recipe::new(Database::MariaDb);
    let server = recipe.args("--general-log --general-log-file={dir}/queries").start().unwrap();
    let store = MySqlStore::connect(server.url()).await.unwrap();
    let key = new_counter(&store, 10, 1).await;
    take(&store, &key, 1).await;
    let descriptions = || {
        let log = std::fs::read(server.folder().join("queries")).unwrap();
        String::from_utf8_lossy(&log).matches("information_schema.triggers").count()
    };
    let before = descriptions();

    let too_early = Request::new(key.clone(), 1).with_floor(50);
    assert_eq!(store.reserve(&too_early).await.unwrap_err().ids_at_risk(), Some(11..50));
    let too_late = Request::new(key.clone(), 1).with_ceiling(5);
    assert_eq!(store.reserve(&too_late).await.unwrap().range(), None);
    assert_eq!(store.get(&"~leaf/witness/stage".parse().unwrap()).await.unwrap(), None);
    assert_eq!(descriptions(), before);

    store.get(&key).await.unwrap();
    assert_eq!(descriptions(), before + 1);
}

/// As they are for ten seconds after a restore. A scan is slow, and locks every row that it passes.
async fn a_batch_touches_no_other_rows_while_statistics_are_stale(database: Database) {
    const ROWS: u64 = 5000;
    let server = Recipe::new(database).start().unwrap();
    let rows: Vec<String> = (0..ROWS).map(|number| format!("('k{number}', 1, 1)")).collect();
    let keys: Vec<Key> = (4800..4900).map(|number| format!("k{number}").parse().unwrap()).collect();
    let requests: Vec<Request> = keys.iter().map(|key| Request::new(key.clone(), 10)).collect();
    for index in ["PRIMARY KEY", "UNIQUE"] {
        let url = fresh_database(&server.url()).await;
        let setup = format!(
            "CREATE TABLE leaf_alloc (biz_tag varchar(99) {index}, max_id bigint, step int) \
             STATS_AUTO_RECALC = 0; INSERT INTO leaf_alloc VALUES {}; FLUSH TABLES",
            rows.join(",")
        );
        run(&url, setup).await;
        let store = MySqlStore::connect(&url).await.unwrap();
        take(&store, &"k0".parse().unwrap(), 1).await;
        let rows_scanned = async || -> u64 {
            let counts = run(&url, "SHOW GLOBAL STATUS LIKE 'Handler_read%next'").await;
            counts.iter().map(|row| row.get_unchecked::<String, _>(1).parse::<u64>().unwrap()).sum()
        };

        let before = rows_scanned().await;
        for answer in store.reserve_many(&requests).await.unwrap() {
            assert_eq!(answer.unwrap().range(), Some(1..11));
        }
        for counter in store.get_many(&keys).await.unwrap() {
            assert_eq!(counter.unwrap().unwrap().next_id(), 11);
        }
        let scanned = rows_scanned().await - before;
        assert!(scanned < ROWS / 2, "{scanned} rows were scanned beside a {index}");
    }
}
