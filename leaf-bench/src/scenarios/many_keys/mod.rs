//! One allocator with default settings, and thousands of keys.

mod bare_batches;
pub mod burst;
pub mod cold;
mod common;
pub mod recovery;

use futures_util::{StreamExt, TryStreamExt, stream};
use leaf_core::{Error, Key, NewKey, Result, backend::SegmentStore};
use serde::Serialize;

use self::common::names;
use super::subject::Subject;

#[derive(Debug, Serialize)]
pub struct Rows {
    pub bursts: Vec<burst::Row>,
    pub cold: cold::Row,
    pub recovery: recovery::Row,
}

pub async fn run(subject: &Subject<'_>) -> anyhow::Result<Rows> {
    let count = subject.plan.keys;
    let keys = names("many", count * 10)?;
    create(&subject.direct().await?, &keys).await?;
    Ok(Rows {
        cold: cold::run(subject, &keys[..count], count / 20).await?,
        recovery: recovery::run(subject, &keys[..count * 3 / 20]).await?,
        bursts: burst::run(subject, &keys).await?,
    })
}

async fn create(store: &dyn SegmentStore, keys: &[Key]) -> Result<()> {
    let new: Vec<(Key, NewKey)> = keys.iter().map(|key| (key.clone(), NewKey::default())).collect();
    let batches: Vec<_> =
        new.chunks(store.limits().max_batch_keys()).map(|batch| store.create_many(batch)).collect();
    let check = async |results: Vec<Result<bool>>| {
        results.into_iter().find_map(Result::err).map_or(Ok::<(), Error>(()), Err)
    };
    stream::iter(batches).buffer_unordered(2).try_for_each(check).await
}
