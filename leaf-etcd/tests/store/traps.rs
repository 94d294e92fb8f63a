use std::time::Duration;

use etcd_client::Permission;
use leaf_etcd::{
    ErrorKind::*,
    EtcdStore, NewKey,
    backend::{Change, Request, Safety, SegmentStore},
};
use leaf_testkit::{
    assert_fails, assert_finds, fresh_key, new_counter,
    servers::{Database, Recipe, shared_url},
    take,
};

use crate::client;

#[tokio::test]
async fn one_prefix_is_enough_and_an_expired_token_is_replaced() {
    let server =
        Recipe::new(Database::Etcd).args("--auth-token-ttl 1 --bcrypt-cost 4").start().unwrap();
    let mut admin = client(&server.url()).await;
    for name in ["root", "app"] {
        admin.user_add(name, "p@ss/w%rd", None).await.unwrap();
        admin.role_add(name).await.unwrap();
        admin.user_grant_role(name, name).await.unwrap();
    }
    let prefix = Permission::read_write("leaf_alloc/").with_prefix();
    admin.role_grant_permission("app", prefix).await.unwrap();
    let url = |login: &str| server.url().replace("://", &format!("://{login}@"));
    let early = EtcdStore::connect(url("app:p%40ss%2Fw%25rd")).await.unwrap();
    new_counter(&early, 1, 1).await;
    admin.auth_enable().await.unwrap();
    new_counter(&early, 1, 1).await;

    assert_fails(EtcdStore::connect(server.url()).await, Denied, "user");
    assert_fails(EtcdStore::connect(url("app:p@ss/w%rd")).await, InvalidInput, "percent-encode");
    assert_fails(EtcdStore::connect(url("app:wrong")).await, Denied, "authentication failed");
    let url = url("app:p%40ss%2Fw%25rd");
    assert_fails(EtcdStore::builder(&url).table("other").connect().await, Denied, "permission");
    let store = EtcdStore::connect(url).await.unwrap();
    let key = new_counter(&store, 1, 1).await;

    let login = etcd_client::ConnectOptions::new().with_user("app", "p@ss/w%rd");
    // Using a token renews it, so each look at whether one has expired takes a new login.
    let newer_token_expires = async || {
        let address = format!("127.0.0.1:{}", server.port());
        let mut other = etcd_client::Client::connect([address], Some(login.clone())).await.unwrap();
        tokio::time::sleep(Duration::from_secs(3)).await;
        other.get("leaf_alloc/", None).await.err()
    };
    leaf_testkit::eventually("a token expires that is newer than the store's", newer_token_expires)
        .await;
    assert_eq!(take(&store, &key, 5).await, 1..6);
}

#[tokio::test]
async fn unknown_fields_are_kept() {
    let store = crate::connect().await;
    let mut client = client(&shared_url(Database::Etcd)).await;
    let key = leaf_testkit::fresh_key();
    let name = format!("leaf_alloc/{key}");
    client.put(&*name, r#"{"max_id":"5","owner":"billing"}"#, None).await.unwrap();
    assert_eq!(take(&store, &key, 5).await, 5..10);
    let stored = client.get(name, None).await.unwrap();
    assert!(stored.kvs()[0].value_str().unwrap().contains(r#""owner":"billing""#));
}

#[tokio::test]
async fn a_value_that_is_no_counter_is_refused() {
    let url = shared_url(Database::Etcd);
    let prefix = leaf_testkit::fresh_name();
    let store = EtcdStore::builder(&url).table(&prefix).connect().await.unwrap();
    for value in ["", "5", "[]", r#"{"max_id": 1.5}"#, r#"{"max_id": "-5"}"#] {
        let key = new_counter(&store, 1, 1).await;
        client(&url).await.put(format!("{prefix}/{key}"), value, None).await.unwrap();
        assert_fails(store.reserve(&Request::new(key, 1)).await, InvalidData, "whole number");
    }
}

#[tokio::test]
async fn a_growing_history_and_a_full_quota_are_named() {
    let recipe =
        Recipe::new(Database::Etcd).args("--quota-backend-bytes 4000000 --unsafe-no-fsync");
    let server = recipe.start().unwrap();
    let store = EtcdStore::connect(server.url()).await.unwrap();
    let mut client = client(&server.url()).await;
    let audit = store.audit().await.unwrap();
    let version: Vec<_> =
        audit.server()[5..].split('.').map(|part| part.parse::<u32>().unwrap()).collect();
    let answers_early =
        version < vec![3, 4, 21] || (vec![3, 5, 0]..vec![3, 5, 5]).contains(&version);
    assert_eq!(audit.safety(), if answers_early { Safety::AtRisk } else { Safety::Safe });
    assert_eq!(audit.findings().len(), 1);
    let key = new_counter(&store, 5, 10).await;
    let before = store.get(&key).await.unwrap().unwrap();
    assert_eq!(store.update(&key, &Change::default()).await.unwrap(), before);
    let stored = client.get(format!("leaf_alloc/{key}"), None).await.unwrap();
    assert_eq!(stored.kvs()[0].version(), 2, "the empty change wrote nothing");
    assert_eq!(store.get(&key).await.unwrap(), Some(before));
    for _ in 0..=10_000 {
        client.put("other", "", None).await.unwrap();
    }
    assert_finds(&store, Safety::AtRisk, "auto-compaction").await;
    let filled = async || client.put("other", vec![0; 500_000], None).await.err();
    leaf_testkit::eventually("the quota is full", filled).await;
    assert_fails(store.create(&fresh_key(), &NewKey::default()).await, Unavailable, "defragment");
    assert_fails(store.update(&key, &Change::default()).await, Unavailable, "defragment");
    assert_finds(&store, Safety::AtRisk, "NOSPACE").await;
}
