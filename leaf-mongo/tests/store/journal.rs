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
use mongodb::bson::doc;

use crate::admin;

async fn pause_journal(server: &Process, mode: &str) {
    let pause = doc! { "configureFailPoint": "pauseJournalFlusherBeforeFlush", "mode": mode };
    admin(server, pause).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_waits_for_the_journal_also_when_the_kind_of_server_changes() {
    let recipe = || Recipe::new(Database::Mongo).args("--setParameter enableTestCommands=1");
    let (alone, member) =
        (recipe().start().unwrap(), recipe().args("--replSet one").start().unwrap());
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
