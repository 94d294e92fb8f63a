//! What stops a store, and what does not.

use leaf_redis::{
    Key, NewKey, Recovery, RedisStore,
    backend::{History, Request, SegmentStore, StoreQueue},
};
use leaf_testkit::{
    eventually,
    faults::{HistoryTrial, Proxy},
    servers::{Process, free_port},
    take,
};

use crate::{
    clusters::{cluster, cluster_url, follow, member, wait_for},
    run,
};

type Trial = HistoryTrial<RedisStore>;

const GRANTS: &str = "~leaf_alloc:* +eval +exists +hincrby +hmget +hset +info +scan";

fn server_with_app() -> Process {
    member().args(&format!("--user app on >secret {GRANTS} +wait")).start().unwrap()
}

fn as_app(url: &str) -> String {
    url.replace("://", "://app:secret@")
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_promotion_stops_the_store_and_a_restart_does_not_lift_that() {
    let [mut primary, mut replica] = [(); 2].map(|()| server_with_app());
    let proxy = Proxy::start(&primary.url()).unwrap();
    let mut trial = Trial::start(&as_app(proxy.url())).await;
    primary.restart().unwrap();
    trial.expect_no_stop("kill -9").await;
    run::<()>(&primary.url(), "BGREWRITEAOF");
    wait_for(&primary, "INFO persistence", "aof_rewrite_in_progress:0").await;
    primary.restart().unwrap();
    trial.expect_no_stop("a rewrite and a restart").await;
    follow(&replica, &primary).await;
    trial.expect_no_stop("a first replica").await;

    run::<()>(&replica.url(), "REPLICAOF NO ONE");
    trial.expect_progress().await;
    assert!(primary.kill());
    proxy.redirect(replica.port());
    wait_for(
        &replica,
        "EVAL return(redis.call('HGET','leaf_alloc:~leaf/history\\32','stop')) 0",
        "promoted",
    )
    .await;
    // A fresh replica writes its first log in the background.
    wait_for(&replica, "INFO persistence", "aof_rewrite_in_progress:0").await;
    replica.restart().unwrap();
    trial.expect_stop_then_recover("a promotion and a restart", "was promoted").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failover_under_leaf_wait_replicas_stops_nothing() {
    let [mut primary, replica, next] = [(); 3].map(|()| server_with_app());
    follow(&replica, &primary).await;
    let proxy = Proxy::start(&primary.url()).unwrap();
    let mut trial = Trial::start(&format!("{}?leaf_wait_replicas=1", as_app(proxy.url()))).await;
    assert!(primary.kill());
    run::<()>(&replica.url(), "REPLICAOF NO ONE");
    proxy.redirect(replica.port());
    follow(&next, &replica).await;
    trial.expect_no_stop("a failover that lost nothing").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_promotion_by_a_sentinel_stops_the_store() {
    let [mut primary, replica] = [(); 2].map(|()| member().start().unwrap());
    let link = Proxy::start(&primary.url()).unwrap();
    let link_port = link.url().rsplit_once(':').unwrap().1;
    run::<()>(&replica.url(), &format!("REPLICAOF 127.0.0.1 {link_port}"));
    wait_for(&replica, "INFO replication", "master_link_status:up").await;
    let settings = format!(
        "sentinel monitor ids 127.0.0.1 {} 1\nsentinel down-after-milliseconds ids 3000",
        primary.port()
    );
    let sentinel = member().setup(format!("echo '{settings}' > conf"));
    let sentinel = sentinel.command("redis-server conf --sentinel --bind {bind} --port {port}");
    let sentinel = sentinel.ready("+monitor").start().unwrap();
    let mut trial =
        Trial::start(&format!("redis+sentinel://127.0.0.1:{}/ids", sentinel.port())).await;
    wait_for(&sentinel, "SENTINEL REPLICAS ids", &format!("127.0.0.1:{}", replica.port())).await;
    run::<()>(&primary.url(), "SET marker caught-up");
    wait_for(&replica, "GET marker", "caught-up").await;

    link.set(leaf_testkit::faults::Link::Cut);
    trial.expect_progress().await;
    assert!(primary.kill());
    trial.expect_stop_then_recover("a promotion by a sentinel", "was promoted").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_promotion_in_a_cluster_stops_its_shard_alone() {
    let mut nodes = cluster().await;
    let (port, bus) = (free_port().unwrap(), free_port().unwrap());
    let replica =
        member().args("--cluster-enabled yes --cluster-port {peer_port}").ports(port, bus);
    let replica = replica.start().unwrap();
    run::<()>(&nodes[0].url(), &format!("CLUSTER MEET 127.0.0.1 {port} {bus}"));
    let primary_id: String = run(&nodes[2].url(), "CLUSTER MYID");
    wait_for(&replica, "CLUSTER NODES", &primary_id).await;
    run::<()>(&replica.url(), &format!("CLUSTER REPLICATE {primary_id}"));
    wait_for(&replica, "INFO replication", "master_link_status:up").await;

    let url = cluster_url(&nodes);
    let in_slots = |slots: std::ops::Range<u16>| {
        let slot = |name: &String| {
            run::<u16>(&nodes[0].url(), &format!("CLUSTER KEYSLOT leaf_alloc:{name}"))
        };
        Key::new(
            (0..)
                .map(|number| format!("key{number}"))
                .find(|name| slots.contains(&slot(name)))
                .unwrap(),
        )
    };
    let (steady, lost) = (in_slots(0..5000).unwrap(), in_slots(11001..16383).unwrap());
    let running = StoreQueue::new(RedisStore::connect(&url).await.unwrap());
    for key in [&steady, &lost] {
        running.create(key, &NewKey::default()).await.unwrap();
    }
    assert_eq!(run::<u8>(&nodes[2].url(), "WAIT 1 60000"), 1);
    let has_key = async || {
        (run::<u8>(&replica.url(), "DBSIZE") == run::<u8>(&nodes[2].url(), "DBSIZE")).then_some(())
    };
    eventually("the replica has the key", has_key).await;

    // With a wrong password the replica cannot come back.
    run::<()>(&replica.url(), "CONFIG SET masterauth wrong");
    run::<()>(&nodes[2].url(), "CLIENT KILL TYPE replica");
    let request = |key: &Key| Request::new(key.clone(), 10);
    assert_eq!(running.reserve(request(&lost)).await.unwrap().range(), Some(1..11));
    assert!(nodes[2].kill());
    run::<()>(&replica.url(), "CLUSTER FAILOVER TAKEOVER");

    let stops = async || match running.reserve(request(&lost)).await {
        Ok(answer) => panic!("{answer:?}"),
        Err(error) => error.is_history_change().then_some(()),
    };
    eventually("the shard stops", stops).await;
    let fresh = RedisStore::connect(&url).await.unwrap();
    assert!(fresh.reserve(&request(&lost)).await.unwrap_err().is_history_change());
    assert_eq!(take(&fresh, &steady, 10).await, 1..11);
    let control = RedisStore::connect(format!("{url}?leaf_allow_unsafe=true")).await.unwrap();
    assert_eq!(take(&control, &lost, 10).await, 1..11);

    Recovery::by_margin().run(&StoreQueue::new(fresh)).await.unwrap();
    assert!(running.reserve(request(&lost)).await.unwrap().range().unwrap().start > 1_000_000_000);
    assert_eq!(running.history().await.unwrap(), History::Intact);
}
