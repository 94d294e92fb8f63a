//! `leaf-http`, through real services.

use std::{
    fs,
    sync::{Arc, LazyLock},
    time::Duration,
};

use leaf_http::{Allocator, ErrorKind::*, HttpStore, Key, NewKey, Policy, backend::*};
use leaf_testkit::{
    Edit, Ledger, assert_fails, eventually,
    faults::{Link, Proxy, rounds},
    servers::{Database, Process, Recipe},
};
use tokio::task::JoinSet;

use crate::{complains, fresh_store, other_client::sql, run, succeeds};

const TOKENS: &str = r#"token = [{ name = "root", secret = "root-secret", keys = ["*"], may = ["admin"] },
    { name = "payments", secret = "pay-secret", keys = ["pay:*"], may = ["issue", "create", "read"] }]
    key = [{ name = "seats", floor = 1000, ceiling = 2000 }]"#;

fn service_on(store: &str) -> Recipe {
    Recipe::custom("leaf://:root-secret@127.0.0.1:{port}")
        .setup(format!("mkdir data && echo '{TOKENS}' > leaf.toml"))
        .command(env!("CARGO_BIN_EXE_leaf"))
        .args(&format!("serve --store {store} --listen {{bind}}:{{port}} --config leaf.toml"))
        .ready("listening on")
}

fn service() -> Recipe {
    service_on("sqlite://{dir}/data/leaf.db")
}

/// A service, and the store behind it.
static SHARED: LazyLock<(Process, String)> = LazyLock::new(|| {
    let store = fresh_store(Database::Postgres);
    (service_on(&store).start().unwrap(), store)
});

async fn connect() -> HttpStore {
    HttpStore::connect(SHARED.0.url()).await.unwrap()
}

async fn tamper(key: Key, edit: Edit) {
    let (url, table) = (&SHARED.1, SHARED.1.rsplit('=').next().unwrap());
    let change = match edit {
        Edit::Delete => format!("DELETE FROM {table}"),
        Edit::SetNextId(id) => format!("UPDATE {table} SET max_id = {id}"),
        Edit::SetStep(step) => format!("UPDATE {table} SET step = {step}"),
    };
    tokio::task::spawn_blocking(move || sql(url, format!("{change} WHERE biz_tag = '{key}'")))
        .await
        .unwrap();
}

leaf_testkit::conformance_tests!(connect, tamper);
leaf_testkit::fault_tests!(HttpStore, service());
leaf_testkit::round_trip_tests!(HttpStore, service());

#[test]
fn every_command_works_through_a_service() {
    let service = service().start().unwrap();
    let (root, witness) = (&service.url(), fresh_store(Database::Redis));
    let payments = &root.replace("root-secret", "pay-secret");
    for (url, words, text) in [
        (root, "create orders --start 1e3 --description Orders", "the next ID is 1000"),
        (payments, "next pay:eu --create -n 2", "1\n2\n"),
        (payments, "number pay:n --pattern P{n:4} --create", "P0001"),
        (root, "set-step orders 5", "the step is 5"),
        (root, "raise --all --by 1_000", "orders: the next ID is 2000"),
        (root, "list", "Orders"),
        (payments, "doctor", "through a Leaf service, 4 key(s)"),
        (root, &format!("sync --witness {witness}"), "orders"),
        (root, &format!("next orders --witness {witness}"), "2000"),
        (root, "retire orders --yes", "retired"),
    ] {
        let printed = succeeds(url, words);
        assert!(printed.contains(text), "{words}: {printed}");
    }
    complains(run(root, "next orders"), 1, "no IDs left");
    complains(run(payments, "next orders"), 1, r#"lacks the right "issue" on key "orders""#);
    complains(run(payments, "raise pay:eu --to 9999"), 1, r#"lacks the right "admin""#);
    complains(run(&root.replace("root-secret", "wrong"), "list"), 1, "token");
    complains(run(&root.replace("//:", "//"), "list"), 1, "after a colon");
    complains(run(&format!("{root}/ids"), "list"), 1, "check the port and the path");
    complains(run(&format!("{root}?leaf_table=ids"), "list"), 1, "the service picks it");
    let log = fs::read_to_string(service.folder().join("log")).unwrap();
    assert!(
        log.contains(r#"gave out a range key="pay:eu" start=1 end=3 token="payments""#)
            && !log.contains("-secret")
    );
}

#[test]
fn a_keys_floor_and_ceiling_hold_for_remote_commands() {
    let service = service().start().unwrap();
    let url = &service.url();
    complains(run(url, "next seats --create"), 1, "from 1000 to 2000");
    succeeds(url, "create seats --start 1500");
    complains(run(url, "raise seats --to 99999"), 1, "would pass its ceiling, 2000");
    complains(run(url, "raise seats --by 5000"), 1, "501 IDs are left");
    assert_eq!(succeeds(url, "next seats --create"), "1500\n");
    assert!(succeeds(url, "retire seats --yes").contains("its next ID was 1501"));
    assert!(succeeds(url, "list").contains("retired"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forbidden_key_fails_alone_and_facts_survive_the_wire() {
    let store =
        HttpStore::connect(SHARED.0.url().replace("root-secret", "pay-secret")).await.unwrap();
    let [ours, theirs] = ["pay:facts", "orders"].map(|name| Key::new(name).unwrap());
    store.create(&ours, &NewKey::default()).await.unwrap();
    let requests = [
        Request::new(theirs, 1),
        Request::new(ours.clone(), 1).with_floor(50),
        Request::new(ours, 1),
    ];
    let [forbidden, low, granted] =
        store.reserve_many(&requests).await.unwrap().try_into().unwrap();
    assert_eq!(forbidden.as_ref().unwrap_err().key(), Some("orders"));
    assert_fails(forbidden, Denied, "payments");
    assert_eq!(
        (low.unwrap_err().ids_at_risk(), granted.unwrap().range()),
        (Some(1..50), Some(1..2))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_service_that_has_lost_its_database_is_left_for_the_next() {
    let (store, key) = (fresh_store(Database::Postgres), leaf_testkit::fresh_key());
    let proxy = Proxy::start(&store).unwrap();
    let [first, second] = [proxy.url(), &store].map(|url| service_on(url).start().unwrap());
    let remote =
        HttpStore::connect(format!("{},127.0.0.1:{}", first.url(), second.port())).await.unwrap();
    remote.create(&key, &NewKey::default()).await.unwrap();
    proxy.set(Link::Cut);
    assert_eq!(leaf_testkit::take(&remote, &key, 5).await, 1..6);
    assert!(proxy.faults() > 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn eight_allocators_outlast_each_service_and_a_restart_of_the_database() {
    let mut database = Recipe::new(Database::Postgres).start().unwrap();
    let mut services = [(); 2].map(|()| service_on(&database.url()).start().unwrap());
    let (ledger, mut load, mut sequences) =
        (Arc::new(Ledger::default()), JoinSet::new(), Vec::new());
    for number in 0..8 {
        let url =
            format!("{},127.0.0.1:{}", services[number % 2].url(), services[1 - number % 2].port());
        // A buffer lasts 3 to 6 seconds, which is as long as a call may wait again.
        let policy = Policy::fixed(3000).prefetch_when_left(1.0);
        let allocator = Allocator::builder(HttpStore::connect(url).await.unwrap())
            .policy(policy)
            .build()
            .unwrap();
        let (sequence, ledger) = (
            allocator.sequence_or_create("orders", NewKey::default()).await.unwrap(),
            Arc::clone(&ledger),
        );
        sequences.push(sequence.clone());
        load.spawn(async move {
            loop {
                for ids in sequence.next_ids(10).await.unwrap().ranges() {
                    ledger.record(ids).unwrap();
                }
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        });
    }
    let mut until_all_have = async |count: fn(&leaf_http::Stats) -> u64| {
        let before: Vec<_> = sequences.iter().map(|sequence| count(&sequence.stats())).collect();
        eventually("every allocator has asked the store", async || {
            assert!(load.try_join_next().is_none(), "a call failed, or an ID came twice");
            sequences
                .iter()
                .zip(&before)
                .all(|(it, before)| count(&it.stats()) > *before)
                .then_some(())
        })
        .await;
    };
    for _ in 0..rounds() {
        for service in &mut services {
            assert!(service.kill());
            until_all_have(leaf_http::Stats::reservations).await;
            tokio::task::block_in_place(|| service.restart()).unwrap();
        }
        assert!(database.kill());
        until_all_have(leaf_http::Stats::failures).await;
        tokio::task::block_in_place(|| database.restart()).unwrap();
        until_all_have(leaf_http::Stats::reservations).await;
    }
    println!(
        "fault report: services and database killed: {} injected, {} IDs checked",
        3 * rounds(),
        ledger.count()
    );
}
