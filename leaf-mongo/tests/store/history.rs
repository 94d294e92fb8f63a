//! What stops a store, and what does not. `clusters.rs` has elections.

use leaf_mongo::MongoStore;
use leaf_testkit::{
    faults::{HistoryTrial, Proxy},
    servers::{Database, Process, Recipe},
};
use mongodb::bson::doc;

use crate::database;

type Trial = HistoryTrial<MongoStore>;

fn tool(folder: &Process, server: &Process, command: &str) {
    let script = format!("{command} --quiet --host 127.0.0.1:{} --archive=dump", server.port());
    tokio::task::block_in_place(|| folder.run_with("mongo-tools", &script)).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restored_dump_stops_the_store_and_maintenance_does_not() {
    let mut server = Recipe::new(Database::Mongo).start().unwrap();
    let proxy = Proxy::start(&server.url()).unwrap();
    let mut trial = Trial::start(proxy.url()).await;
    let index = doc! { "createIndexes": "leaf_alloc", "indexes": [{ "key": { "step": 1 }, "name": "step" }] };
    for chore in [doc! { "compact": "leaf_alloc" }, index] {
        database(&server.url()).await.run_command(chore.clone()).await.unwrap();
        trial.expect_no_stop(chore.keys().next().unwrap()).await;
    }
    server.restart().unwrap();
    trial.expect_no_stop("kill -9").await;

    tool(&server, &server, "mongodump --db leaf");
    trial.expect_progress().await;
    for event in ["mongorestore --drop", "the same dump again"] {
        tool(&server, &server, "mongorestore --drop");
        trial.expect_stop_then_recover(event, "was restored").await;
    }
    let elsewhere = Recipe::new(Database::Mongo).start().unwrap();
    tool(&server, &elsewhere, "mongorestore");
    assert!(server.kill());
    proxy.redirect(elsewhere.port());
    trial.expect_stop_then_recover("a dump restored elsewhere", "was restored").await;
}
