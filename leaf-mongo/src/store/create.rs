//! Making keys, and what must be checked or made before the first.

use std::sync::atomic::Ordering::Relaxed;

use leaf_core::{
    Error, Key, NewKey, Result,
    backend::{BatchResult, SegmentStore},
};
use mongodb::{IndexModel, bson::doc, options::IndexOptions};

use super::Store;
use crate::{
    catalog::{indexes, is_unique_on},
    neighbours::{check_place, check_spelling},
    write::{Before, Summary, Write},
};

impl Store {
    pub(super) async fn create_part(&self, keys: &[(Key, NewKey)]) -> BatchResult<bool> {
        for (_, new) in keys {
            new.validate()?;
        }
        // Read first, so that a user who may not insert can still open a key this way.
        let names: Vec<Key> = keys.iter().map(|(key, _)| key.clone()).collect();
        let found = self.read_part(&names).await?;
        let mut existing: Vec<&(Key, NewKey)> = Vec::new();
        let mut missing: Vec<usize> = Vec::new();
        for (index, found) in found.iter().enumerate() {
            match found {
                Ok(Some(_)) => existing.push(&keys[index]),
                Ok(None) => missing.push(index),
                Err(_) => {}
            }
        }
        self.confirm(&existing).await?;
        let mut created: Vec<Result<bool>> =
            found.into_iter().map(|found| found.map(|_| false)).collect();
        if missing.is_empty() {
            return Ok(created);
        }

        let missing_names: Vec<&Key> = missing.iter().map(|index| &names[*index]).collect();
        self.prepare_to_create(&missing_names).await?;
        let upserts: Vec<Write> =
            missing.iter().map(|index| self.upsert(&names[*index], &keys[*index].1)).collect();
        let summary = Write::run_all(&upserts, &self.mongo, self.lock_limit()).await?;
        for (position, index) in missing.into_iter().enumerate() {
            let (key, new) = &keys[index];
            created[index] = match &summary {
                Summary::Finished { failed, .. } if failed.contains(&position) => {
                    self.repeat_upsert(key, new).await
                }
                Summary::Finished { inserted, .. } => Ok(inserted.contains(&position)),
                Summary::TimeIsUp | Summary::Unclear => Err(Error::busy(key)),
            };
        }
        Ok(created)
    }

    /// An upsert that failed in a batch meets its error again, or finds that it lost a race.
    async fn repeat_upsert(&self, key: &Key, new: &NewKey) -> Result<bool> {
        let created = match self.upsert(key, new).run(&self.mongo, self.lock_limit()).await? {
            Before::Locked => return Err(Error::busy(key)),
            before => matches!(before, Before::Nothing),
        };
        if created || self.get(key).await?.is_some() {
            return Ok(created);
        }
        Err(Error::invalid(format!(
            "the collection's collation takes key {key:?} for one that it already has: use that \
             spelling, or a collection with the simple collation"
        )))
    }

    /// A read also sees a key that no other member has yet. A write that changes nothing waits
    /// until a majority has all that came before it.
    async fn confirm(&self, existing: &[&(Key, NewKey)]) -> Result<()> {
        let Some((first, _)) = existing.first().filter(|_| self.mongo.is_replicated.load(Relaxed))
        else {
            return Ok(());
        };
        let writes: Vec<Write> =
            existing.iter().map(|(key, new)| self.write(key, self.shape.create(new))).collect();
        match Write::run_all(&writes, &self.mongo, self.lock_limit()).await? {
            Summary::Finished { .. } => Ok(()),
            Summary::TimeIsUp | Summary::Unclear => Err(Error::busy(first)),
        }
    }

    async fn prepare_to_create(&self, keys: &[&Key]) -> Result<()> {
        check_spelling(&self.mongo, &self.shape, keys).await?;
        check_place(&self.mongo, &self.shape).await?;
        if self.shape.key_field == "_id" { Ok(()) } else { self.ensure_unique_index().await }
    }

    fn upsert(&self, key: &Key, new: &NewKey) -> Write {
        Write { may_insert: true, ..self.write(key, self.shape.create(new)) }
    }

    /// Without one, racing creates would each insert a document.
    async fn ensure_unique_index(&self) -> Result<()> {
        let found = indexes(&self.mongo).await?;
        if found.iter().any(|index| is_unique_on(index, &self.shape.key_field)) {
            return Ok(());
        }
        let unique = IndexOptions::builder().unique(true).build();
        let index =
            IndexModel::builder().keys(doc! { &self.shape.key_field: 1 }).options(unique).build();
        self.mongo
            .on_collection(
                |collection| async move { collection.create_index(index).await.map(drop) },
            )
            .await
    }
}
