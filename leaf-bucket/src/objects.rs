//! Reading, swapping and listing objects.
//!
//! Every swap follows a read. MinIO accepts `If-Match` on a missing object, so a swap from a
//! remembered value could bring a deleted counter back, and too low.

use std::sync::atomic::Ordering::Relaxed;

use futures_util::{StreamExt, TryStreamExt, stream};
use leaf_core::{
    Error, ErrorKind, Key, Result,
    backend::{Audit, Config, Limits, PageRequest, async_trait},
};
use leaf_driver::{CompareAndSwap, Listing, Reconnecting, Stored, Swap, Swapped};
use object_store::{
    Error::{AlreadyExists, Precondition},
    ObjectStoreExt, PutMode, PutResult, UpdateVersion,
    list::PaginatedListOptions,
    path::Path,
};

use crate::{
    connection::{Bucket, Client},
    errors::{is_a_dropped_connection, is_missing_object, wrap},
    names::{key_of, object_of},
    place::Place,
};

/// A bucket has no batches, so many keys need many calls. Each takes a connection. Keys that are
/// being opened get half of them, which at 50 ms a request is room for about 800 keys a second.
const CALLS: usize = 256;
/// S3 lists no more at once.
const MAX_PAGE: usize = 1000;
const READS_FOR_A_PAGE: usize = 64;
const MAX_TRIES: u32 = 8;
/// A counter has a few hundred bytes.
const MAX_OBJECT_BYTES: u64 = 64 * 1024;

pub(crate) struct Objects {
    link: Reconnecting<Bucket>,
}

impl Objects {
    pub fn new(config: Config) -> Result<Self> {
        let bucket = Bucket { place: Place::of(&config)?, honours_conditions: false.into() };
        Ok(Self { link: Reconnecting::new(bucket, config)? })
    }

    fn folder(&self) -> &Path {
        &self.link.connector().place.folder
    }
}

#[async_trait]
impl CompareAndSwap for Objects {
    type Version = UpdateVersion;

    async fn read(&self, key: &Key) -> Result<Option<Stored<UpdateVersion>>> {
        let object = &object_of(self.folder(), key)?;
        let config = self.link.config();
        let read = async |client: Client| {
            let found = match client.get(object).await {
                Err(error) if is_missing_object(&error) => return Ok(None),
                found => found.map_err(|error| wrap(config, error))?,
            };
            let meta = found.meta.clone();
            let value = if meta.size > MAX_OBJECT_BYTES {
                format!("{} bytes", meta.size).into_bytes()
            } else {
                found.bytes().await.map_err(|error| wrap(config, error))?.into()
            };
            let version = UpdateVersion { e_tag: meta.e_tag, version: meta.version };
            Ok(Some(Stored { value, version }))
        };
        self.link.run(read).await
    }

    async fn swap(&self, swap: &Swap<'_, UpdateVersion>) -> Result<Swapped<UpdateVersion>> {
        let config = self.link.config();
        if !self.link.connector().honours_conditions.load(Relaxed) {
            // The user may have been given the right to write since the last audit.
            config.admit(&self.audit().await?)?;
        }
        let object = &object_of(self.folder(), swap.key)?;
        let write = async |client: Client| {
            let mode = match &swap.old {
                Some(old) => PutMode::Update(old.version.clone()),
                None => PutMode::Create,
            };
            put_if(config, &client, object, &swap.new, mode).await
        };
        Ok(match self.link.run(write).await? {
            Some(written) => Swapped::Done(written.into()),
            None => Swapped::Lost,
        })
    }

    async fn list(&self, request: &PageRequest) -> Result<Listing> {
        let prefix = &format!("{}/", self.folder());
        let list = async |client: Client| {
            let options = PaginatedListOptions {
                max_keys: Some(request.limit().min(MAX_PAGE)),
                page_token: request.cursor().map(str::to_owned),
                ..Default::default()
            };
            client.list_paginated(Some(prefix), options).await.map_err(|error| {
                if request.cursor().is_some() && error.to_string().contains("400 Bad Request") {
                    return Error::new(ErrorKind::InvalidInput, "the bucket refuses this cursor");
                }
                wrap(self.link.config(), error)
            })
        };
        let page = self.link.run(list).await?;
        let objects = page.result.objects.iter();
        let keys: Vec<Key> =
            objects.filter_map(|object| key_of(self.folder(), &object.location)).collect();
        let read = |key: Key| async move {
            Ok::<_, Error>(self.read(&key).await?.map(|stored| (key, stored.value)))
        };
        let values: Vec<Option<(Key, Vec<u8>)>> =
            stream::iter(keys).map(read).buffered(READS_FOR_A_PAGE).try_collect().await?;
        Ok(Listing { values: values.into_iter().flatten().collect(), cursor: page.page_token })
    }

    async fn audit(&self) -> Result<Audit> {
        self.link.audit().await
    }

    async fn has_counters_in(&self, table: &str) -> Result<bool> {
        let folder = self.folder().parent().unwrap_or_default().join(table);
        let prefix = &format!("{folder}/");
        let list = async |client: Client| {
            // One of the two may be the audit's probe.
            let options = PaginatedListOptions { max_keys: Some(2), ..Default::default() };
            let page = client.list_paginated(Some(prefix), options).await;
            page.map_err(|error| wrap(self.link.config(), error))
        };
        let objects = self.link.run(list).await?.result.objects;
        Ok(objects.iter().any(|object| key_of(&folder, &object.location).is_some()))
    }

    fn limits(&self) -> Limits {
        Limits::default().with_max_calls(CALLS).with_own_timeout()
    }
}

/// Gives `None` if the condition failed. So can a write that the client repeated after it had won,
/// which only leaves a gap.
pub(crate) async fn put_if(
    config: &Config,
    client: &Client,
    object: &Path,
    value: &[u8],
    condition: PutMode,
) -> Result<Option<PutResult>> {
    let mut tries: u32 = 1;
    loop {
        match client.put_opts(object, value.to_vec().into(), condition.clone().into()).await {
            Ok(written) => return Ok(Some(written)),
            Err(AlreadyExists { .. } | Precondition { .. }) => return Ok(None),
            // MinIO drops a connection on which it has refused a write, and the next one meets that.
            Err(error) if is_a_dropped_connection(&error) && tries < MAX_TRIES => tries += 1,
            Err(error) => return Err(wrap(config, error)),
        }
    }
}
