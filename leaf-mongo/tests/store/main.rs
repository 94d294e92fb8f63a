//! The store on real MongoDB servers.

mod audits;
mod clusters;
mod errors;
mod history;
mod journal;
mod layouts;
mod races;
mod traps;

use leaf_mongo::{Key, MongoStore};
use leaf_testkit::{
    Edit, fresh_name,
    servers::{Database, Process, Recipe, shared_url},
    with_options,
};
use mongodb::{
    Client, Collection,
    bson::{Document, doc},
};

async fn database(url: &str) -> mongodb::Database {
    Client::with_uri_str(url).await.unwrap().default_database().unwrap()
}

async fn admin(server: &Process, command: Document) -> Document {
    database(&server.url()).await.client().database("admin").run_command(command).await.unwrap()
}

/// A collection that does not exist yet, and the URL that names it.
async fn fresh_collection() -> (Collection<Document>, String) {
    let url = shared_url(Database::Mongo);
    let name = fresh_name();
    (database(&url).await.collection(&name), with_options(&url, &format!("leaf_table={name}")))
}

/// A batch that outlasts a third of the timeout leaves gaps, which a busy machine must not cause.
const PATIENT: &str = "leaf_timeout_ms=30000";

async fn connect() -> MongoStore {
    MongoStore::connect(with_options(&shared_url(Database::Mongo), PATIENT)).await.unwrap()
}

async fn tamper(key: Key, edit: Edit) {
    let counters =
        database(&shared_url(Database::Mongo)).await.collection::<Document>("leaf_alloc");
    let filter = doc! { "_id": key.as_str() };
    let fields = match edit {
        Edit::Delete => {
            return assert_eq!(counters.delete_one(filter).await.unwrap().deleted_count, 1);
        }
        Edit::SetNextId(id) => doc! { "max_id": id },
        Edit::SetStep(step) => doc! { "step": step },
    };
    counters.update_one(filter, doc! { "$set": fields }).await.unwrap();
}

leaf_testkit::conformance_tests!(connect, tamper);
leaf_testkit::fault_tests!(MongoStore, Recipe::new(Database::Mongo));
leaf_testkit::round_trip_tests!(MongoStore, Recipe::new(Database::Mongo), per_reservation = 2);

mod guid {
    use super::*;

    async fn connect() -> MongoStore {
        let options = &format!("leaf_layout=guid&leaf_table=conformance&{PATIENT}");
        MongoStore::connect(with_options(&shared_url(Database::Mongo), options)).await.unwrap()
    }

    leaf_testkit::conformance_tests!(connect);
}

#[tokio::test]
async fn format_1_continues() {
    let (collection, url) = fresh_collection().await;
    let mut dump = &include_bytes!("format_1.bson")[..];
    while !dump.is_empty() {
        collection.insert_one(Document::from_reader(&mut dump).unwrap()).await.unwrap();
    }
    leaf_testkit::assert_continues_fixture(MongoStore::connect(url).await.unwrap()).await;
}
