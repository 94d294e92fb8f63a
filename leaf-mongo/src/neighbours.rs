//! The counters in the database's collections, going by one document of each.

use futures_util::{StreamExt, TryStreamExt, stream};
use leaf_core::{Error, Key, Result, backend::Neighbour};
use leaf_driver::{recognise_table, refuse_near_misses};
use mongodb::{
    Database,
    bson::{Document, doc},
};

use crate::{catalog::if_allowed, connection::Mongo, shape::Shape};

pub(crate) const LAYOUTS: &[&str] = &["leaf_alloc", "guid", "cosid", "custom"];
const WELL_KNOWN_NAMES: [&str; 3] = ["leaf_alloc", "guid", "cosid"];
const READS_AT_ONCE: usize = 2;

pub(crate) async fn neighbours(mongo: &Mongo) -> Result<Vec<Neighbour>> {
    among(mongo, |name| !name.starts_with("system.")).await
}

/// Checks that a first counter would be neither among others of another shape, nor beside them.
pub(crate) async fn check_place(mongo: &Mongo, shape: &Shape) -> Result<()> {
    let table = mongo.config.table();
    if sample(mongo, table, doc! { &shape.counter_field: { "$exists": true } }).await?.is_some() {
        return Ok(());
    }
    let is_near = |name: &str| {
        name.eq_ignore_ascii_case(table) || WELL_KNOWN_NAMES.contains(&&*name.to_ascii_lowercase())
    };
    let mut nearby = among(mongo, is_near).await?;
    let stranger =
        sample(mongo, table, doc! { &shape.counter_field: { "$exists": false } }).await?;
    // With no stranger in it, the collection has just got its first counter from another client.
    nearby.retain(|found| found.name() != table || stranger.is_some());
    refuse_near_misses(&mongo.config, &nearby)?;
    let Some(stranger) = stranger else { return Ok(()) };
    let fields = stranger.keys().take(8).map(String::as_str).collect::<Vec<_>>().join(", ");
    Err(Error::invalid(format!(
        "no document in {table} has the field {}, and one has {fields}: if those are counters, name \
         their fields with leaf_layout=custom, and otherwise use another leaf_table",
        shape.counter_field
    )))
}

/// Keys are strings, so the key `7` would not find its counter under the number 7.
pub(crate) async fn check_spelling(mongo: &Mongo, shape: &Shape, keys: &[&Key]) -> Result<()> {
    let numbers: Vec<i64> = keys.iter().filter_map(|key| key.as_str().parse().ok()).collect();
    let filter = doc! { &shape.key_field: { "$in": &numbers } };
    if numbers.is_empty() || sample(mongo, mongo.config.table(), filter).await?.is_none() {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{} has this key as a number, and a second counter for it as a string would repeat its IDs",
        mongo.config.table()
    )))
}

async fn among(mongo: &Mongo, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Neighbour>> {
    // In this form it takes no grant, and gives the collections that the user has any right on.
    let names = |database: Database| async move {
        database.list_collection_names().authorized_collections(true).await
    };
    let names = if_allowed(mongo.run(names).await)?;
    let mut names = names.unwrap_or_else(|| WELL_KNOWN_NAMES.map(str::to_owned).into());
    names.retain(|name| is_wanted(name));
    names.sort();
    let recognised = |name: String| async move {
        let found = if_allowed(sample(mongo, &name, doc! {}).await)?.flatten().unwrap_or_default();
        let fields: Vec<&str> = found.keys().map(String::as_str).collect();
        Ok::<_, Error>(recognise_table(&name, &fields, LAYOUTS))
    };
    let found: Vec<Option<Neighbour>> =
        stream::iter(names).map(recognised).buffered(READS_AT_ONCE).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}

async fn sample(mongo: &Mongo, collection: &str, filter: Document) -> Result<Option<Document>> {
    let name = collection.to_owned();
    mongo.run(|database| async move { database.collection(&name).find_one(filter).await }).await
}
