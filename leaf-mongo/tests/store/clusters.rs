use leaf_mongo::{Key, MongoStore};
use leaf_testkit::{
    eventually,
    faults::{Load, many_keys, rounds},
    servers::{Database, Process, Recipe},
};
use mongodb::bson::{Document, doc};
use tokio::sync::OnceCell;

use crate::{admin, database};

fn hosts(members: &[Process]) -> Vec<String> {
    members.iter().map(|member| format!("127.0.0.1:{}", member.port())).collect()
}

pub async fn replica_set(name: &str, size: usize, role: &str) -> Vec<Process> {
    let recipe = Recipe::new(Database::Mongo).args(&format!("--replSet {name} {role}"));
    let servers: Vec<Process> = (0..size).map(|_| recipe.clone().start().unwrap()).collect();
    let members = (0..).zip(hosts(&servers)).map(|(id, host)| doc! { "_id": id, "host": host });
    let settings = doc! { "electionTimeoutMillis": 2000, "heartbeatIntervalMillis": 500 };
    let set = doc! { "_id": name, "members": members.collect::<Vec<_>>(), "settings": settings };
    admin(&servers[0], doc! { "replSetInitiate": set }).await;
    primary(&servers).await;
    servers
}

pub async fn primary(members: &[Process]) -> usize {
    eventually("a primary is elected", async || {
        for (index, member) in members.iter().enumerate() {
            if admin(member, doc! { "hello": 1 }).await.get_bool("isWritablePrimary").unwrap() {
                return Some(index);
            }
        }
        None
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn documents_that_a_transaction_holds_fail_alone() {
    let member = replica_set("one", 1, "").await.remove(0);
    let lock = async |keys: Vec<Key>| {
        let database = database(&member.url()).await;
        let mut session = database.client().start_session().await.unwrap();
        session.start_transaction().await.unwrap();
        let names: Vec<&str> = keys.iter().map(Key::as_str).collect();
        let filter = doc! { "_id": { "$in": names } };
        let counters = database.collection::<Document>("leaf_alloc");
        counters
            .update_many(filter, doc! { "$inc": { "step": 1 } })
            .session(&mut session)
            .await
            .unwrap();
        session
    };
    let running = async || {
        let operations =
            admin(&member, doc! { "currentOp": 1, "active": true, "ns": { "$regex": "^leaf\\." } })
                .await;
        operations.get_array("inprog").unwrap().len()
    };
    let store = MongoStore::connect(member.url()).await.unwrap();
    many_keys::locked_keys_fail_alone(store, lock, running).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn primary_of_three_is_killed() {
    let mut members = replica_set("rs", 3, "").await;
    // The store must overrule this write concern.
    let url = format!("mongodb://{}/leaf?replicaSet=rs&w=1", hosts(&members).join(","));
    // The first majority write waits for the others' initial sync.
    let ready = async || {
        let store = MongoStore::connect(&url).await.ok()?;
        leaf_mongo::Allocator::new(store).sequence_or_create("a", Default::default()).await.ok()
    };
    eventually("the set takes writes", ready).await;
    let mut load = Load::start::<MongoStore>(&url).await;
    // Even rounds kill the primary, and odd ones make it step down.
    for round in 0..rounds().max(2) {
        let mut old = members.remove(primary(&members).await);
        if round % 2 == 0 {
            assert!(old.kill());
        } else {
            admin(&old, doc! { "replSetStepDown": 15 }).await;
        }
        primary(&members).await;
        load.count_fault();
        load.expect_progress().await;
        old.restart().unwrap();
        let rejoined = async || {
            admin(&old, doc! { "hello": 1 }).await.get_bool("secondary").unwrap().then_some(())
        };
        eventually("the old primary rejoins", rejoined).await;
        members.push(old);
    }
    load.finish("failover");
}

/// Two shards, each a replica set, behind `mongos`.
async fn connect() -> MongoStore {
    static SERVERS: OnceCell<Vec<Process>> = OnceCell::const_new();
    let start = async || {
        let mut servers = replica_set("config", 1, "--configsvr").await;
        let command = format!("mongos --configdb config/{} --nounixsocket", hosts(&servers)[0]);
        let router = Recipe::new(Database::Mongo).command(&command);
        let router = router.args("--bind_ip {bind} --port {port}").start().unwrap();
        for name in ["one", "two"] {
            let shard = replica_set(name, 1, "--shardsvr").await;
            admin(&router, doc! { "addShard": format!("{name}/{}", hosts(&shard)[0]) }).await;
            servers.extend(shard);
        }
        admin(&router, doc! { "shardCollection": "leaf.leaf_alloc", "key": { "_id": "hashed" } })
            .await;
        admin(&router, doc! { "balancerStop": 1 }).await;
        servers.insert(0, router);
        servers
    };
    // Four servers on a small machine can stall for longer than the default timeout.
    let builder = MongoStore::builder(SERVERS.get_or_init(start).await[0].url());
    builder.timeout(std::time::Duration::from_secs(60)).connect().await.unwrap()
}

leaf_testkit::conformance_tests!(connect);
