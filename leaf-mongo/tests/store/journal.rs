//! No range is used before the journal has it, whichever kind of server answers.

use leaf_mongo::{
    ErrorKind, MongoStore,
    backend::{Request, SegmentStore},
};
use leaf_testkit::{
    assert_fails, eventually,
    faults::{Link, Proxy},
    new_counter,
    servers::{Database, Process, Recipe},
    take, with_options,
};
use mongodb::bson::{Document, doc};

use crate::admin;

async fn pause_journal(server: &Process, mode: &str) {
    let pause = doc! { "configureFailPoint": "pauseJournalFlusherBeforeFlush", "mode": mode };
    admin(server, pause).await;
}

fn recipe() -> Recipe {
    Recipe::new(Database::Mongo).args("--setParameter enableTestCommands=1")
}

async fn fail_one_write(server: &Process, mut how: Document) {
    how.insert("failCommands", vec!["findAndModify"]);
    let once = doc! { "configureFailPoint": "failCommand", "mode": { "times": 1 }, "data": how };
    admin(server, once).await;
}

#[tokio::test]
async fn a_dropped_write_is_tried_again_and_an_unconfirmed_one_fails() {
    let server = recipe().start().unwrap();
    let store = MongoStore::connect(server.url()).await.unwrap();
    fail_one_write(&server, doc! { "closeConnection": true }).await;
    let key = new_counter(&store, 1, 1).await;

    let error = doc! { "code": 189, "errmsg": "the primary stepped down" };
    fail_one_write(&server, doc! { "writeConcernError": error }).await;
    let unconfirmed = store.reserve(&Request::new(key.clone(), 5)).await;
    assert_fails(unconfirmed, ErrorKind::Unavailable, "stepped down");
    assert_eq!(take(&store, &key, 5).await, 6..11);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_waits_for_the_journal_also_when_the_kind_of_server_changes() {
    let alone = recipe().start().unwrap();
    let member = recipe().args("--replSet one").start().unwrap();
    admin(&member, doc! { "replSetInitiate": {} }).await;
    eventually("it is the primary", async || {
        admin(&member, doc! { "hello": 1 })
            .await
            .get_bool("isWritablePrimary")
            .unwrap()
            .then_some(())
    })
    .await;
    let proxy = Proxy::start(&alone.url()).unwrap();
    let store =
        MongoStore::connect(with_options(proxy.url(), "leaf_timeout_ms=2000")).await.unwrap();
    let key = new_counter(&store, 1, 1).await;
    MongoStore::connect(member.url())
        .await
        .unwrap()
        .create(&key, &Default::default())
        .await
        .unwrap();
    let request = Request::new(key.clone(), 1);

    for (server, next) in [(&alone, &member), (&member, &alone), (&alone, &member)] {
        take(&store, &key, 1).await;
        pause_journal(server, "alwaysOn").await;
        assert!(store.reserve(&request).await.unwrap_err().is_retryable());
        pause_journal(server, "off").await;

        proxy.redirect(next.port());
        proxy.set(Link::Cut);
        proxy.set(Link::Up);
        eventually("the other server answers", async || store.get(&key).await.ok()).await;
        assert_fails(store.reserve(&request).await, ErrorKind::Unavailable, "changed between");
    }
}
