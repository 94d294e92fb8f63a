use leaf_etcd::{
    EtcdStore,
    backend::{Safety, SegmentStore},
};
use leaf_testkit::{
    eventually,
    faults::{Load, rounds},
    servers::{Database, Process, Recipe, free_port},
};

use crate::client;

fn cluster() -> Vec<Process> {
    let ports = [(); 3].map(|()| (free_port().unwrap(), free_port().unwrap()));
    let peers = ports.map(|(_, peer)| format!("m{peer}=http://127.0.0.1:{peer}")).join(",");
    let recipe = Recipe::new(Database::Etcd)
        .args(&format!("--name m{{peer_port}} --initial-cluster {peers}"));
    // Together, because none is ready without a majority.
    let starting = ports.map(|(port, peer)| {
        let recipe = recipe.clone().ports(port, peer);
        std::thread::spawn(|| recipe.start().unwrap())
    });
    starting.into_iter().map(|thread| thread.join().unwrap()).collect()
}

async fn leader(members: &[Process]) -> usize {
    eventually("a leader is elected", async || {
        for (index, member) in members.iter().enumerate() {
            let status = client(&member.url()).await.status().await.ok()?;
            if status.leader() == status.header()?.member_id() {
                return Some(index);
            }
        }
        None
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn leader_of_three_is_killed() {
    let mut members = cluster();
    // First in the URL, so that the allocators lose their own member too.
    let first = leader(&members).await;
    members.swap(0, first);
    let hosts: Vec<_> =
        members.iter().map(|member| format!("127.0.0.1:{}", member.port())).collect();
    let url = format!("etcd://{}", hosts.join(","));
    let audit = EtcdStore::connect(&url).await.unwrap().audit().await.unwrap();
    assert_eq!(audit.safety(), Safety::Safe);
    let mut load = Load::start::<EtcdStore>(&url).await;
    for _ in 0..rounds() {
        let mut old = members.remove(leader(&members).await);
        assert!(old.kill());
        leader(&members).await;
        load.count_fault();
        load.expect_progress().await;
        old.restart().unwrap();
        members.push(old);
    }
    load.finish("failover");
}

#[tokio::test]
async fn a_learner_is_passed_over() {
    let voter = Recipe::new(Database::Etcd);
    let port = free_port().unwrap();
    let peer = free_port().unwrap();
    let voter_peer = free_port().unwrap();
    let voter = voter.ports(free_port().unwrap(), voter_peer).start().unwrap();
    let as_learner = Some(etcd_client::MemberAddOptions::new().with_is_learner());
    client(&voter.url())
        .await
        .member_add([format!("http://127.0.0.1:{peer}")], as_learner)
        .await
        .unwrap();
    let learner = Recipe::new(Database::Etcd).ports(port, peer).args(&format!(
        "--name new --initial-cluster-state existing \
         --initial-cluster default=http://127.0.0.1:{voter_peer},new=http://127.0.0.1:{peer}"
    ));
    let learner = learner.start().unwrap();
    assert!(EtcdStore::connect(learner.url()).await.unwrap_err().is_retryable());
    let both = format!("{},127.0.0.1:{}", learner.url(), voter.port());
    leaf_testkit::new_counter(&EtcdStore::connect(both).await.unwrap(), 1, 1).await;
}
