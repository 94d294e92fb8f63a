use leaf_mongo::{
    Allocator,
    ErrorKind::*,
    Key, MongoStore, NewKey,
    backend::{Request, Reservation, Safety, SegmentStore},
};
use leaf_testkit::{
    assert_fails, assert_finds, assert_shares_a_counter, fresh_key, new_counter,
    servers::{Database, Recipe, shared_url},
    take, with_options,
};
use mongodb::bson::{Bson, doc};

use crate::{database, fresh_collection};

fn key(name: &str) -> Key {
    Key::new(name).unwrap()
}

#[tokio::test]
async fn guid_is_shared_with_the_lua_allocator() {
    for step in [Bson::Int32(10), Bson::Int64(10), Bson::Double(10.0)] {
        let (guid, url) = fresh_collection().await;
        let add_step = async || {
            let update = doc! { "$inc": { "nextid": &step } };
            guid.find_one_and_update(doc! { "idtype": "role" }, update).upsert(true).await.unwrap()
        };
        assert_eq!(add_step().await, None, "it never issues a new key's first step");
        let store = MongoStore::connect(with_options(&url, "leaf_layout=guid")).await.unwrap();
        assert_finds(&store, Safety::AtRisk, "unique index").await;
        new_counter(&store, 1, 1).await;
        assert_eq!(store.audit().await.unwrap().safety(), Safety::Safe);
        assert_shares_a_counter(store, "role", async || {
            let old = add_step().await.unwrap().get("nextid").unwrap().to_string();
            let old: i64 = old.parse().unwrap();
            old + 1..old + 11
        })
        .await;
    }
}

#[tokio::test]
async fn every_number_type_counts_exactly_or_stops() {
    let (counters, url) = fresh_collection().await;
    let store = MongoStore::connect(url).await.unwrap();
    let int = i64::from(i32::MAX);
    let double = (1i64 << 53) - 5;
    let documents = [
        doc! { "_id": "int", "max_id": i32::MAX },
        doc! { "_id": "double", "max_id": double as f64 },
    ];
    counters.insert_many(documents).await.unwrap();
    assert_eq!(take(&store, &key("int"), 5).await, int..int + 5);
    let sequence = Allocator::new(store.clone()).sequence("double").await.unwrap();
    assert_eq!(
        Vec::from_iter(sequence.next_ids(5).await.unwrap()),
        Vec::from_iter(double..1 << 53)
    );
    assert_fails(sequence.next_id().await, Exhausted, "no IDs left");

    for mut broken in
        [doc! {}, doc! { "max_id": "7" }, doc! { "max_id": 1.5 }, doc! { "max_id": [1] }]
    {
        let key = fresh_key();
        broken.insert("_id", key.as_str());
        counters.insert_one(broken).await.unwrap();
        assert_fails(store.reserve(&Request::new(key, 1)).await, InvalidData, "");
    }
}

#[tokio::test]
async fn only_integers_pass_the_largest_exact_double() {
    let first = (1i64 << 53) - 5;
    for (layout, [name, counter], offset) in
        [("leaf_alloc", ["_id", "max_id"], 0), ("guid", ["idtype", "nextid"], 1)]
    {
        let (counters, url) = fresh_collection().await;
        let url = with_options(&url, &format!("leaf_layout={layout}"));
        let store = MongoStore::connect(url).await.unwrap();
        let start = first - offset;
        let documents =
            [doc! { name: "long", counter: start }, doc! { name: "double", counter: start as f64 }];
        counters.insert_many(documents).await.unwrap();
        // The store guards in one way before it has met a large counter, and in another after.
        for next in [first, first + 6] {
            let refused = store.reserve(&Request::new(key("double"), 6)).await.unwrap();
            assert_eq!(refused, Reservation::short(5));
            assert_eq!(take(&store, &key("long"), 6).await, next..next + 6);
        }
        assert_eq!(take(&store, &key("double"), 5).await, first..first + 5);
        assert_eq!(store.get(&key("long")).await.unwrap().unwrap().next_id(), first + 12);
    }
}

#[tokio::test]
async fn a_collation_merges_no_keys_and_an_expiry_is_refused() {
    let (counters, url) = fresh_collection().await;
    let database = database(&shared_url(Database::Mongo)).await;
    let name = counters.name();
    let collation = doc! { "locale": "en", "strength": 1 };
    database.run_command(doc! { "create": name, "collation": collation }).await.unwrap();
    let store = MongoStore::connect(&url).await.unwrap();
    assert!(store.create(&key("a"), &NewKey::default()).await.unwrap());
    assert_fails(store.reserve(&Request::new(key("A"), 1)).await, UnknownKey, "no key");
    assert_fails(store.create(&key("A"), &NewKey::default()).await, InvalidInput, "collation");

    let index = doc! { "name": "ttl", "key": { "update_time": 1 }, "expireAfterSeconds": 3600 };
    database.run_command(doc! { "createIndexes": name, "indexes": [index] }).await.unwrap();
    assert_fails(MongoStore::connect(&url).await, UnsafeStore, "TTL");
}

#[tokio::test]
async fn a_forgotten_guid_layout_starts_no_second_counter() {
    let server = Recipe::new(Database::Mongo).start().unwrap();
    let guid = database(&server.url()).await.collection("guid");
    guid.insert_one(doc! { "idtype": "role", "nextid": 500 }).await.unwrap();
    for url in [server.url(), with_options(&server.url(), "leaf_table=guid")] {
        let store = MongoStore::connect(url).await.unwrap();
        let created = store.create(&key("role"), &NewKey::default()).await;
        assert_fails(created, InvalidInput, "leaf_layout=guid");
    }
    let on_purpose = MongoStore::connect(with_options(&server.url(), "leaf_layout=leaf_alloc"));
    new_counter(&on_purpose.await.unwrap(), 1, 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn silent_handshakes_do_not_block_the_pool() {
    use leaf_testkit::faults::{Link, Proxy};

    let server = Recipe::new(Database::Mongo).start().unwrap();
    let proxy = Proxy::start(&server.url()).unwrap();
    let url = with_options(proxy.url(), "leaf_timeout_ms=1000");
    let store = MongoStore::connect(url).await.unwrap();
    let key = new_counter(&store, 1, 1).await;
    proxy.set(Link::Silent);
    let reads = futures_util::future::join_all((0..8).map(|_| store.get(&key))).await;
    assert!(reads.iter().all(Result::is_err));
    proxy.set(Link::Up);
    leaf_testkit::eventually("it reads again", async || store.get(&key).await.ok()).await;
}

#[tokio::test]
async fn find_and_update_are_enough() {
    let server = Recipe::new(Database::Mongo).args("--auth").start().unwrap();
    let url = |login: &str| server.url().replace("://", &format!("://{login}@"));
    let admin = database(&server.url()).await.client().database("admin");
    admin
        .run_command(doc! { "createUser": "root", "pwd": "root", "roles": ["root"] })
        .await
        .unwrap();
    let root = with_options(&url("root:root"), "authSource=admin");
    let key = new_counter(&MongoStore::connect(&root).await.unwrap(), 1, 1).await;
    let resource = doc! { "db": "leaf", "collection": "leaf_alloc" };
    let privilege = doc! { "resource": resource, "actions": ["find", "update"] };
    for command in [
        doc! { "createRole": "ids", "privileges": [privilege], "roles": [] },
        doc! { "createUser": "app", "pwd": "p@ss/w%rd", "roles": ["ids"] },
    ] {
        database(&root).await.run_command(command).await.unwrap();
    }
    assert_fails(MongoStore::connect(server.url()).await, Denied, "auth");
    assert_fails(MongoStore::connect(url("app:p@ss/w%rd")).await, InvalidInput, "percent-encode");
    assert_fails(MongoStore::connect(url("app:wrong")).await, Denied, "uthentication failed");
    let store = MongoStore::connect(url("app:p%40ss%2Fw%25rd")).await.unwrap();
    assert_finds(&store, Safety::AtRisk, "listIndexes").await;
    assert!(!store.create(&key, &NewKey::default()).await.unwrap());
    assert_eq!(take(&store, &key, 5).await, 1..6);
    assert_fails(store.create(&fresh_key(), &NewKey::default()).await, Denied, "not authorized");
}
