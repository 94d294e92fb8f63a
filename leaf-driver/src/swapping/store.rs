use std::{fmt, slice};

use leaf_core::{
    Error, ErrorKind, Key, NewKey, Result,
    backend::{
        Audit, BatchResult, Change, Config, Counter, Limits, Neighbour, Page, PageRequest, Request,
        Reservation, SegmentStore, async_trait, only_result,
    },
};
use tokio::sync::OnceCell;

use super::{
    CompareAndSwap, Swap,
    batches::advanced,
    json::{decode, mended},
    pace::Pace,
    remembering::{Remembering, Value},
};
use crate::{Memo, in_parts};

/// A store on any database that has [`CompareAndSwap`]. It keeps each counter as JSON, and tries a
/// swap again when it loses a race.
///
/// ```
/// # use std::{collections::BTreeMap, sync::Mutex};
/// # use leaf_core::{*, backend::*};
/// # use leaf_driver::*;
/// #[derive(Default)]
/// struct Shelf(Mutex<BTreeMap<Key, Vec<u8>>>);
///
/// #[async_trait]
/// impl CompareAndSwap for Shelf {
///     type Version = ();
///
///     async fn read(&self, key: &Key) -> Result<Option<Stored<()>>> {
///         let value = self.0.lock().unwrap().get(key).cloned();
///         Ok(value.map(|value| Stored { value, version: () }))
///     }
///
///     async fn swap(&self, swap: &Swap<'_, ()>) -> Result<Swapped<()>> {
///         let mut values = self.0.lock().unwrap();
///         if values.get(swap.key) != swap.old.as_ref().map(|old| &old.value) {
///             return Ok(Swapped::Lost);
///         }
///         values.insert(swap.key.clone(), swap.new.clone());
///         Ok(Swapped::Done(()))
///     }
///
///     async fn list(&self, request: &PageRequest) -> Result<Listing> {
///         let all = self.0.lock().unwrap().clone().into_iter();
///         let rest = all.filter(|(key, _)| Some(key.as_str()) > request.cursor());
///         let values: Vec<_> = rest.take(request.limit()).collect();
///         Ok(Listing { cursor: values.last().map(|(key, _)| key.to_string()), values })
///     }
/// }
///
/// # #[tokio::main] async fn main() -> Result<()> {
/// let store = SwapStore::new(Shelf::default(), Config::from_url("shelf://here", &[])?);
/// let orders = Allocator::new(store).sequence_or_create("orders", NewKey::default()).await?;
/// assert_eq!(orders.next_id().await?, 1);
/// # Ok(()) }
/// ```
pub struct SwapStore<D: CompareAndSwap> {
    pub(super) config: Config,
    pub(super) values: Remembering<D>,
    /// Of the keys whose last write won by a prediction.
    pub(super) paces: Memo<Pace>,
    /// Set once the table is known to be the right place for new counters.
    pub(super) checked_place: OnceCell<()>,
}

impl<D: CompareAndSwap> SwapStore<D> {
    /// A store on the `database`, which `config` leads to.
    pub fn new(database: D, config: Config) -> Self {
        Self {
            config,
            values: Remembering::new(database),
            paces: Memo::default(),
            checked_place: OnceCell::new(),
        }
    }

    /// What the store was made with.
    pub fn config(&self) -> &Config {
        &self.config
    }

    pub(super) fn database(&self) -> &D {
        &self.values.database
    }

    /// Writes a value back as it is. A swap that loses a race will do, since a server checks the
    /// grants before it compares.
    async fn rewrite(&self, key: &Key) -> Result<Counter> {
        let old = self.values.read(key).await?.ok_or_else(|| Error::unknown_key(key))?;
        let counter = decode(key, &old.value)?;
        self.values.swap_any(vec![Swap { key, new: old.value.clone(), old: Some(old) }]).await?;
        Ok(counter)
    }

    /// Gives a number to a counter that has none or a negative one. If another client was first,
    /// the raise that follows sees to it.
    async fn mend(&self, key: &Key, next_id: i64) -> Result<()> {
        let Some(old) = self.values.read(key).await? else { return Ok(()) };
        let Some(new) = mended(&old.value, next_id) else { return Ok(()) };
        self.values.swap_any(vec![Swap { key, old: Some(old), new }]).await.map(drop)
    }

    fn keys_in_a_part(&self) -> usize {
        self.limits().max_batch_keys()
    }
}

#[async_trait]
impl<D: CompareAndSwap> SegmentStore for SwapStore<D> {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        let before = self.modify(request.key(), |counter| advanced(request, counter)).await?;
        request.try_against(&before)
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        only_result(self.create_many(&[(key.clone(), new.clone())]).await)
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        only_result(self.get_many(slice::from_ref(key)).await)
    }

    async fn list(&self, request: &PageRequest) -> Result<Page> {
        let listing = self.database().list(request).await?;
        let decoded = |(key, value): (Key, Vec<u8>)| (key.clone(), decode(&key, &value));
        Page::from_results(listing.values.into_iter().map(decoded), listing.cursor)
    }

    async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        change.validate()?;
        if *change == Change::default() {
            return self.rewrite(key).await;
        }
        let apply = |counter: &Counter| {
            Some(change.applied_to(counter.clone())).filter(|after| after != counter)
        };
        let before = match (self.modify(key, apply).await, change.next_id()) {
            (Err(error), Some(next_id)) if error.kind() == ErrorKind::InvalidData => {
                self.mend(key, next_id).await?;
                self.modify(key, apply).await?
            }
            (before, _) => before?,
        };
        Ok(change.applied_to(before))
    }

    async fn audit(&self) -> Result<Audit> {
        self.database().audit().await
    }

    async fn reserve_many(&self, requests: &[Request]) -> BatchResult<Reservation> {
        in_parts(requests, self.keys_in_a_part(), |part| self.reserve_part(part)).await
    }

    async fn create_many(&self, keys: &[(Key, NewKey)]) -> BatchResult<bool> {
        in_parts(keys, self.keys_in_a_part(), |part| self.create_part(part)).await
    }

    async fn get_many(&self, keys: &[Key]) -> BatchResult<Option<Counter>> {
        in_parts(keys, self.keys_in_a_part(), |part| async move {
            let keys: Vec<&Key> = part.iter().collect();
            let found = self.values.read_many(&keys).await?;
            let decoded = |(key, stored): (&Key, Option<Value<D>>)| {
                stored.map(|stored| decode(key, &stored.value)).transpose()
            };
            Ok(part.iter().zip(found).map(decoded).collect())
        })
        .await
    }

    async fn neighbours(&self) -> Result<Vec<Neighbour>> {
        self.tables_in_another_case().await
    }

    fn place(&self) -> Option<String> {
        Some(self.config.place())
    }

    fn limits(&self) -> Limits {
        self.database().limits()
    }
}

impl<D: CompareAndSwap> fmt::Debug for SwapStore<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SwapStore").field(self.config.url()).finish()
    }
}
