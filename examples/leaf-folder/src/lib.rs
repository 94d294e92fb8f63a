#![doc = include_str!("../README.md")]

mod file;

use std::{ops::Bound, path::PathBuf};

use leaf_core::backend::{
    Audit, Change, Counter, Finding, Page, PageRequest, Request, Reservation, SegmentStore,
    async_trait,
};
#[doc(no_inline)]
pub use leaf_core::*;

use crate::file::{Counters, transact};

/// Counters in a folder.
#[derive(Clone, Debug)]
pub struct FolderStore {
    folder: PathBuf,
}

impl FolderStore {
    /// Uses a folder that exists.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }
}

#[async_trait]
impl SegmentStore for FolderStore {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        let request = request.clone();
        transact(&self.folder, move |counters| {
            let counter = existing(counters, request.key())?;
            let reservation = request.try_against(counter)?;
            if let Some(range) = reservation.range() {
                *counter = counter.clone().with_next_id(range.end);
            }
            Ok(reservation)
        })
        .await
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        new.validate()?;
        let counter = Counter::starting(key, new);
        transact(&self.folder, move |counters| {
            let is_new = !counters.contains_key(counter.key());
            counters.entry(counter.key().clone()).or_insert(counter);
            Ok(is_new)
        })
        .await
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        let key = key.clone();
        transact(&self.folder, move |counters| Ok(counters.get(&key).cloned())).await
    }

    async fn list(&self, request: &PageRequest) -> Result<Page> {
        let request = request.clone();
        transact(&self.folder, move |counters| {
            let after = request.cursor().map_or(Bound::Unbounded, Bound::Excluded);
            let rest = counters.range::<str, _>((after, Bound::Unbounded));
            let found = rest.take(request.limit()).map(|(_, counter)| counter.clone());
            Ok(Page::by_key(&request, found.collect()))
        })
        .await
    }

    async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        change.validate()?;
        let key = key.clone();
        let change = change.clone();
        transact(&self.folder, move |counters| {
            let counter = existing(counters, &key)?;
            *counter = change.applied_to(counter.clone());
            Ok(counter.clone())
        })
        .await
    }

    async fn audit(&self) -> Result<Audit> {
        Ok(Audit::new("a folder").with(Finding::at_risk(
            "every write is synced, but a network file system may not honour the lock",
            "keep the folder on a local disk",
        )))
    }
}

fn existing<'a>(counters: &'a mut Counters, key: &Key) -> Result<&'a mut Counter> {
    counters.get_mut(key).ok_or_else(|| Error::unknown_key(key))
}
