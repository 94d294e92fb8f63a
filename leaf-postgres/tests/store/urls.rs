//! URLs as people write them.

use leaf_postgres::{ErrorKind::*, Key, NewKey, PostgresStore, backend::SegmentStore};
use leaf_testkit::{
    assert_fails, new_counter,
    servers::{Database, PASSWORD, Recipe, free_port},
    take, with_options,
};

use crate::{
    failover::{make_synchronous, promote, standby_of},
    fresh_database, run,
};

#[tokio::test]
async fn every_spelling_of_a_schema_finds_its_counter() {
    let url = fresh_database().await;
    let key = Key::new("orders").unwrap();
    run(&url, "CREATE SCHEMA ids").await;
    let connect =
        async |options: &str| PostgresStore::connect(with_options(&url, options)).await.unwrap();
    let new = NewKey::default().with_first_id(500);
    assert!(connect("search_path=ids").await.create(&key, &new).await.unwrap());
    let mut next = 500;
    for options in [
        "leaf_table=ids.leaf_alloc",
        "search_path=public,ids",
        "currentSchema=ids",
        "schema=ids&connect_timeout=5",
        "options[search_path]=ids",
        "options=-c+search_path%3Dids",
    ] {
        let store = connect(options).await;
        // A connection's first reservation takes another path than the later ones.
        for _ in 0..3 {
            assert_eq!(take(&store, &key, 1).await.start, next, "{options}");
            next += 1;
        }
    }
}

#[tokio::test]
async fn sockets_work_and_several_hosts_follow_the_writable_one() {
    let primary =
        Recipe::new(Database::Postgres).args("-c unix_socket_directories={dir}").start().unwrap();
    let folder = primary.folder().display().to_string();
    let port = primary.port();
    let key = new_counter(&PostgresStore::connect(primary.url()).await.unwrap(), 1, 1).await;
    for place in [
        format!("/postgres?host={folder}&port={port}"),
        format!("{}:{port}/postgres", folder.replace('/', "%2F")),
    ] {
        let store =
            PostgresStore::connect(format!("postgres://leaf:{PASSWORD}@{place}")).await.unwrap();
        take(&store, &key, 1).await;
    }

    let standby = standby_of(&primary).await;
    make_synchronous(&primary).await;
    let only_standby = with_options(&standby.url(), "target_session_attrs=read-write");
    assert_fails(PostgresStore::connect(only_standby).await, Unavailable, "read-only");
    let hosts =
        [free_port().unwrap(), standby.port(), port].map(|port| format!("127.0.0.1:{port}"));
    let url = format!(
        "postgres://leaf:{PASSWORD}@{}/postgres?target_session_attrs=read-write",
        hosts.join(",")
    );
    let store = PostgresStore::connect(url).await.unwrap();
    assert_eq!(take(&store, &key, 1).await, 3..4);
    drop(primary);
    promote(&standby).await;
    assert_eq!(take(&store, &key, 1).await, 4..5);
}
