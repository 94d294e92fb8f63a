use leaf_redis::{
    ErrorKind::*,
    RedisStore,
    backend::{Request, Safety, SegmentStore, Side},
};
use leaf_testkit::{
    assert_fails, assert_finds, eventually,
    faults::{
        Load, Proxy, rounds,
        witness::{Drill, repeat},
    },
    new_counter,
    servers::{Process, Recipe, free_port},
};
use tokio::sync::OnceCell;

use crate::{recipe, run};

pub fn member() -> Recipe {
    recipe().args("--repl-diskless-sync-delay 0")
}

pub async fn wait_for(server: &Process, command: &str, text: &str) {
    let shows = async || {
        format!("{:?}", run::<redis::Value>(&server.url(), command)).contains(text).then_some(())
    };
    eventually(&format!("{command} shows {text}"), shows).await;
}

pub async fn follow(replica: &Process, primary: &Process) {
    run::<()>(&replica.url(), &format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    wait_for(replica, "INFO replication", "master_link_status:up").await;
    wait_for(primary, "INFO replication", "state=online").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn primary_under_sentinel_is_killed() {
    let [mut primary, mut replica] = [(); 2].map(|()| member().start().unwrap());
    follow(&replica, &primary).await;
    let settings = format!(
        "requirepass watch-secret\nsentinel monitor ids 127.0.0.1 {} 1\n\
         sentinel down-after-milliseconds ids 1500\nsentinel failover-timeout ids 2000",
        primary.port()
    );
    let sentinel = recipe().setup(format!("echo '{settings}' > conf"));
    let sentinel = sentinel.command("redis-server conf --sentinel --bind {bind} --port {port}");
    let sentinel = sentinel.ready("+monitor").start().unwrap();
    // The first sentinel is down.
    let url = format!(
        "redis+sentinel://127.0.0.1:{},127.0.0.1:{}/ids/1?leaf_sentinel_password=watch-secret",
        free_port().unwrap(),
        sentinel.port()
    );
    assert_finds(&RedisStore::connect(&url).await.unwrap(), Safety::AtRisk, "leaf_wait_replicas=1")
        .await;
    assert_fails(RedisStore::connect(url.replace("/ids", "/x")).await, InvalidInput, "no primary");
    let mut load = Load::start::<RedisStore>(&format!("{url}&leaf_wait_replicas=1")).await;
    let watcher = sentinel.url().replace("://", "://:watch-secret@");
    for _ in 0..rounds() {
        let sees = async |command: &str, text: String| {
            let shows = async || {
                format!("{:?}", run::<redis::Value>(&watcher, command))
                    .contains(&text)
                    .then_some(())
            };
            eventually(command, shows).await;
        };
        sees("SENTINEL REPLICAS ids", format!("127.0.0.1:{}", replica.port())).await;
        assert!(primary.kill());
        load.expect_failures().await;
        sees("SENTINEL MASTER ids", format!("\"{}\"", replica.port())).await;
        std::mem::swap(&mut primary, &mut replica);
        replica.restart().unwrap();
        follow(&replica, &primary).await;
        load.expect_progress().await;
    }
    load.finish("failover");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_demoted_primary_is_left_and_a_lagging_replica_is_noticed() {
    let [mut primary, mut replica] = [(); 2].map(|()| member().start().unwrap());
    let proxy = Proxy::start(&primary.url()).unwrap();
    let mut load = Load::start::<RedisStore>(proxy.url()).await;
    for _ in 0..rounds() {
        follow(&replica, &primary).await;
        run::<()>(&replica.url(), "REPLICAOF NO ONE");
        load.expect_progress().await;
        // The old connections stay open, and get READONLY.
        proxy.redirect(replica.port());
        std::mem::swap(&mut primary, &mut replica);
        follow(&replica, &primary).await;
        load.expect_refusal_then_recover(RedisStore::connect(proxy.url()).await.unwrap()).await;
    }
    load.finish("lagging replica promoted");
}

#[tokio::test(flavor = "multi_thread")]
async fn witness_covers_a_replica_that_missed_the_last_reservation() {
    let [mut primary, witness] = [(); 2].map(|()| member().start().unwrap());
    let proxy = Proxy::start(&primary.url()).unwrap();
    repeat("last reservation lost", async |_| {
        let replica = member().start().unwrap();
        follow(&replica, &primary).await;
        let drill = Drill::start::<RedisStore>(proxy.url(), &witness.url(), Side::Primary).await;
        let url = primary.url();
        let detach = async {
            run::<()>(&url, "SET marker caught-up");
            wait_for(&replica, "GET marker", "caught-up").await;
            run::<()>(&replica.url(), "REPLICAOF NO ONE");
            run::<()>(&replica.url(), "DEL marker");
        };
        let fail_over = || {
            assert!(primary.kill());
            proxy.redirect(replica.port());
        };
        drill.lose_the_last_reservation(detach, fail_over).await;
        primary = replica;
        drill.finish().await
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn witness_covers_a_restart_with_no_data() {
    let mut primary = recipe().args("--appendonly no").start().unwrap();
    let url = format!("{}?leaf_allow_unsafe=true", primary.url());
    let witness = recipe().start().unwrap();
    repeat("restart without persistence", async |_| {
        let drill = Drill::start::<RedisStore>(&url, &witness.url(), Side::Primary).await;
        primary.restart().unwrap();
        drill.restart_one();
        drill.expect_healing(Side::Primary).await;
        drill.finish().await
    })
    .await;
}

#[tokio::test]
async fn a_write_that_no_replica_confirms_gives_no_range() {
    let [primary, mut replica] = [(); 2].map(|()| member().start().unwrap());
    follow(&replica, &primary).await;
    let store = RedisStore::builder(primary.url()).option("leaf_wait_replicas", 1).connect();
    let store = store.await.unwrap();
    let key = new_counter(&store, 1, 1).await;
    assert!(replica.kill());
    assert_fails(store.reserve(&Request::new(key, 1)).await, Unavailable, "0 of 1 replicas");
}

pub async fn cluster() -> Vec<Process> {
    let mut nodes: Vec<Process> = Vec::new();
    for slots in ["0 5000", "5001 11000", "11001 16383"] {
        let port = free_port().unwrap();
        let bus = free_port().unwrap();
        let node = recipe().args("--cluster-enabled yes --cluster-port {peer_port}");
        nodes.push(node.ports(port, bus).start().unwrap());
        run::<()>(&nodes[nodes.len() - 1].url(), &format!("CLUSTER ADDSLOTSRANGE {slots}"));
        run::<()>(&nodes[0].url(), &format!("CLUSTER MEET 127.0.0.1 {port} {bus}"));
    }
    for node in &nodes {
        wait_for(node, "CLUSTER INFO", "cluster_state:ok").await;
    }
    nodes
}

pub fn cluster_url(nodes: &[Process]) -> String {
    nodes[0].url().replace("redis:", "redis+cluster:")
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_is_killed() {
    let mut nodes = cluster().await;
    assert_fails(RedisStore::connect(nodes[0].url()).await, InvalidInput, "redis+cluster://");
    let mut load = Load::start::<RedisStore>(&cluster_url(&nodes)).await;
    for _ in 0..rounds() {
        for node in &mut nodes {
            assert!(node.kill());
        }
        load.expect_failures().await;
        for node in &mut nodes {
            node.restart().unwrap();
        }
        load.expect_progress().await;
    }
    load.finish("cluster killed");
}

async fn connect() -> RedisStore {
    static NODES: OnceCell<Vec<Process>> = OnceCell::const_new();
    RedisStore::connect(cluster_url(NODES.get_or_init(cluster).await)).await.unwrap()
}

leaf_testkit::conformance_tests!(connect);

#[tokio::test]
async fn a_key_that_no_replica_has_is_not_said_to_exist() {
    let [primary, replica] = [(); 2].map(|()| member().start().unwrap());
    follow(&replica, &primary).await;
    // It stays connected, and applies nothing.
    run::<()>(&replica.url(), "CLIENT PAUSE 60000 ALL");
    let key = leaf_testkit::fresh_key();
    let new = leaf_redis::NewKey::default();
    let store =
        RedisStore::connect(format!("{}?leaf_wait_replicas=1", primary.url())).await.unwrap();
    for _ in 0..2 {
        assert_fails(store.create(&key, &new).await, Unavailable, "0 of 1 replicas");
    }
}

#[tokio::test]
async fn the_documented_grants_follow_a_slot_that_is_moving() {
    let nodes = cluster().await;
    let grants = "~leaf_alloc:* +eval +exists +hincrby +hmget +hset +ping +cluster|slots +asking";
    assert!(include_str!("../../README.md").contains("+ping +cluster|slots +asking"));
    for node in &nodes {
        run::<()>(&node.url(), &format!("ACL SETUSER app on >secret {grants}"));
    }
    let store =
        RedisStore::connect(cluster_url(&nodes).replace("://", "://app:secret@")).await.unwrap();
    let key = leaf_redis::Key::new("orders").unwrap();
    store.create(&key, &Default::default()).await.unwrap();

    let slot: u16 = run(&nodes[0].url(), "CLUSTER KEYSLOT leaf_alloc:orders");
    let owner = [5000, 11000, 16383].iter().position(|last| slot <= *last).unwrap();
    let from = &nodes[owner];
    let to = &nodes[(owner + 1) % 3];
    let id = |node: &Process| run::<String>(&node.url(), "CLUSTER MYID");
    run::<()>(&to.url(), &format!("CLUSTER SETSLOT {slot} IMPORTING {}", id(from)));
    run::<()>(&from.url(), &format!("CLUSTER SETSLOT {slot} MIGRATING {}", id(to)));
    run::<()>(&from.url(), &format!("MIGRATE 127.0.0.1 {} leaf_alloc:orders 0 60000", to.port()));
    assert_eq!(leaf_testkit::take(&store, &key, 5).await, 1..6);
}
