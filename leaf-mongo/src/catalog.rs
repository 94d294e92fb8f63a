//! What the server says of the collection.

use futures_util::TryStreamExt;
use leaf_core::{ErrorKind, Result};
use mongodb::{
    Collection, IndexModel,
    bson::{Document, doc},
    results::CollectionSpecification,
};

use crate::{connection::Mongo, errors::code};

const NO_SUCH_COLLECTION: i32 = 26;
const IS_A_VIEW: i32 = 166;

/// There are none if the collection does not exist.
pub(crate) async fn indexes(mongo: &Mongo) -> Result<Vec<IndexModel>> {
    let call = |collection: Collection<Document>| async move {
        match collection.list_indexes().await {
            Err(error) if matches!(code(&error), Some(NO_SUCH_COLLECTION | IS_A_VIEW)) => {
                Ok(Vec::new())
            }
            cursor => cursor?.try_collect().await,
        }
    };
    mongo.on_collection(call).await
}

/// `None` if the collection does not exist.
pub(crate) async fn specification(mongo: &Mongo) -> Result<Option<CollectionSpecification>> {
    let filter = doc! { "name": mongo.config.table() };
    mongo
        .run(|database| async move {
            database.list_collections().filter(filter).await?.try_next().await
        })
        .await
}

pub(crate) fn is_unique_on(index: &IndexModel, field: &str) -> bool {
    let options = index.options.as_ref();
    index.keys.keys().eq([field])
        && options.is_some_and(|o| o.unique == Some(true) && o.partial_filter_expression.is_none())
}

/// `None` if this user may not ask.
pub(crate) fn if_allowed<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if error.kind() == ErrorKind::Denied => Ok(None),
        answer => answer.map(Some),
    }
}
