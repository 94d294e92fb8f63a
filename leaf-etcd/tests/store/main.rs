//! The store on real etcd servers.

mod failover;
mod races;
mod traps;

use etcd_client::Client;
use leaf_etcd::{EtcdStore, Key};
use leaf_testkit::{
    Edit, fresh_name,
    servers::{Database, Recipe, shared_url},
    with_options,
};
use serde_json::Value;

async fn client(url: &str) -> Client {
    Client::connect([url.replace("etcd:", "http:")], None).await.unwrap()
}

async fn connect() -> EtcdStore {
    EtcdStore::connect(shared_url(Database::Etcd)).await.unwrap()
}

async fn tamper(key: Key, edit: Edit) {
    use etcd_client::{Compare, CompareOp, Txn, TxnOp};

    let mut client = client(&shared_url(Database::Etcd)).await;
    let name = format!("leaf_alloc/{key}");
    // A plain put could undo a reservation made since the read.
    loop {
        let old = client.get(&*name, None).await.unwrap().kvs()[0].value().to_vec();
        let mut value: Value = serde_json::from_slice(&old).unwrap();
        match edit {
            Edit::Delete => return drop(client.delete(name, None).await.unwrap()),
            Edit::SetNextId(id) => value["max_id"] = id.into(),
            Edit::SetStep(step) => value["step"] = step.into(),
        }
        let swap = Txn::new().when([Compare::value(&*name, CompareOp::Equal, old)]);
        let swap = swap.and_then([TxnOp::put(&*name, value.to_string(), None)]);
        if client.txn(swap).await.unwrap().succeeded() {
            return;
        }
    }
}

leaf_testkit::conformance_tests!(connect, tamper);
leaf_testkit::fault_tests!(EtcdStore, Recipe::new(Database::Etcd));
leaf_testkit::round_trip_tests!(EtcdStore, Recipe::new(Database::Etcd));

#[tokio::test]
async fn format_1_continues() {
    let url = shared_url(Database::Etcd);
    let prefix = fresh_name();
    let lines: Vec<&str> = include_str!("format_1.txt").lines().collect();
    for pair in lines.chunks(2) {
        client(&url)
            .await
            .put(pair[0].replace("leaf_alloc", &prefix), pair[1], None)
            .await
            .unwrap();
    }
    let store = EtcdStore::connect(with_options(&url, &format!("leaf_table={prefix}")));
    leaf_testkit::assert_continues_fixture(store.await.unwrap()).await;
}
