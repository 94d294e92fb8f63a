use std::sync::atomic::Ordering::Relaxed;

use futures_util::TryStreamExt;
use leaf_core::{
    ErrorKind, Result,
    backend::{Audit, Finding},
};
use mongodb::IndexModel;

use crate::{
    connection::{Mongo, code},
    shape::Shape,
};

const NO_SUCH_COLLECTION: i32 = 26;

pub(crate) async fn audit(mongo: &Mongo, shape: &Shape) -> Result<Audit> {
    let (replicas, build) = (mongo.replicas().await?, mongo.command("buildInfo").await?);
    let scope = replicas.map_or("the server".to_owned(), |set| format!("a majority of {set}"));
    let mut audit = Audit::new(format!("MongoDB {}", build.get_str("version").unwrap_or_default()))
        .with(Finding::safe(format!("every reservation is journalled by {scope}")));
    let engines = build.get_array("storageEngines").into_iter().flatten();
    if engines.into_iter().any(|engine| engine.as_str() == Some("inMemory")) {
        audit = audit.with_all(in_memory(mongo).await);
    }
    match indexes(mongo).await {
        Ok(indexes) => {
            // A collection's collation is that of its `_id` index too.
            let mut options = indexes.iter().flatten().flat_map(|index| &index.options);
            mongo.may_be_collated.store(options.any(|it| it.collation.is_some()), Relaxed);
            Ok(audit.with_all(indexes.iter().flat_map(|indexes| index_findings(shape, indexes))))
        }
        Err(error) if error.kind() == ErrorKind::Denied => Ok(audit.with(Finding::at_risk(
            "this user cannot see the collection's indexes",
            "grant it listIndexes",
        ))),
        Err(error) => Err(error),
    }
}

async fn in_memory(mongo: &Mongo) -> Option<Finding> {
    let status = mongo.command("serverStatus").await.unwrap_or_default();
    match status.get_document("storageEngine").and_then(|engine| engine.get_bool("persistent")) {
        Ok(true) => None,
        Ok(false) => Some(Finding::unsafe_because("the data is only in memory", "use WiredTiger")),
        Err(_) => Some(Finding::at_risk(
            "this user cannot see whether the data is only in memory",
            "grant it serverStatus",
        )),
    }
}

fn index_findings(shape: &Shape, indexes: &[IndexModel]) -> impl Iterator<Item = Finding> {
    let field = shape.key_field;
    let expires =
        |index: &IndexModel| index.options.as_ref().is_some_and(|o| o.expire_after.is_some());
    let expiry = Finding::unsafe_because("a TTL index deletes idle counters", "drop that index");
    let duplicates = Finding::at_risk(
        format!("{field} has no unique index, so racing upserts can add a key twice"),
        format!("run createIndex({{{field}: 1}}, {{unique: true}})"),
    );
    let lacks_unique = shape.is_guid && !indexes.iter().any(|index| is_unique_on(index, field));
    indexes
        .iter()
        .any(expires)
        .then_some(expiry)
        .into_iter()
        .chain(lacks_unique.then_some(duplicates))
}

/// `None` if the collection does not exist.
pub(crate) async fn indexes(mongo: &Mongo) -> Result<Option<Vec<IndexModel>>> {
    let collection = mongo.collection();
    let call = async move {
        match collection.list_indexes().await {
            Err(error) if code(&error) == Some(NO_SUCH_COLLECTION) => Ok(None),
            cursor => cursor?.try_collect().await.map(Some),
        }
    };
    mongo.run(call).await
}

pub(crate) fn is_unique_on(index: &IndexModel, field: &str) -> bool {
    let options = index.options.as_ref();
    index.keys.keys().eq([field])
        && options.is_some_and(|o| o.unique == Some(true) && o.partial_filter_expression.is_none())
}
