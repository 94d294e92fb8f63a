use std::slice;

use leaf_core::{
    Error, ErrorKind, Key, NewKey, Result,
    backend::{
        Audit, BatchResult, Change, Config, Counter, Limits, Neighbour, Page, PageRequest, Request,
        Reservation, SegmentStore, async_trait, only_result,
    },
};
use leaf_driver::in_parts;

use crate::{
    listing::Listings,
    neighbours::{check_place, neighbours},
    server::{Access, Server},
    shape::Shape,
};

const CALLS: usize = 6;
const BATCH_KEYS: usize = 500;
/// In a cluster each key waits for the replicas by itself.
const CLUSTER_BATCH_KEYS: usize = 100;

pub(crate) struct Store {
    server: Server,
    listings: Listings,
}

#[async_trait]
impl SegmentStore for Store {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        let command = self.shape().reserve(request);
        self.shape()
            .reservation(request, self.server.one(Access::Write, request.key(), command).await?)
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        only_result(self.create_many(&[(key.clone(), new.clone())]).await)
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        only_result(self.get_many(slice::from_ref(key)).await)
    }

    async fn list(&self, request: &PageRequest) -> Result<Page> {
        let (keys, cursor) = self.listings.page(&self.server, request).await?;
        let found = self.get_many(&keys).await?;
        let entry = |(key, found): (Key, Result<Option<Counter>>)| Some((key, found.transpose()?));
        Page::from_results(keys.into_iter().zip(found).filter_map(entry), cursor)
    }

    async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        change.validate()?;
        let fields = self.server.one(Access::Write, key, self.shape().update(key, change)?);
        self.shape().counter(key, fields.await?)?.ok_or_else(|| Error::unknown_key(key))
    }

    async fn reserve_many(&self, requests: &[Request]) -> BatchResult<Reservation> {
        in_parts(requests, self.limits().max_batch_keys(), |part| async move {
            let commands =
                part.iter().map(|request| (request.key(), self.shape().reserve(request)));
            let replies = self.server.each(Access::Write, commands.collect()).await?;
            Ok(part
                .iter()
                .zip(replies)
                .map(|(request, reply)| self.shape().reservation(request, reply?))
                .collect())
        })
        .await
    }

    async fn create_many(&self, keys: &[(Key, NewKey)]) -> BatchResult<bool> {
        in_parts(keys, self.limits().max_batch_keys(), |part| async move {
            part.iter().try_for_each(|(_, new)| new.validate())?;
            let keys: Vec<&Key> = part.iter().map(|(key, _)| key).collect();
            check_place(&self.server, &keys).await?;
            let commands = part.iter().map(|(key, new)| (key, self.shape().create(key, new)));
            self.server.each(Access::Write, commands.collect()).await
        })
        .await
    }

    async fn get_many(&self, keys: &[Key]) -> BatchResult<Option<Counter>> {
        in_parts(keys, BATCH_KEYS, |part| async move {
            let commands = part.iter().map(|key| (key, self.shape().read(key)));
            let replies = self.server.each(Access::Read, commands.collect()).await?;
            Ok(part
                .iter()
                .zip(replies)
                .map(|(key, reply)| {
                    self.shape().counter(key, reply.map_err(|error| of_key(key, error))?)
                })
                .collect())
        })
        .await
    }

    async fn neighbours(&self) -> Result<Vec<Neighbour>> {
        neighbours(&self.server).await
    }

    fn limits(&self) -> Limits {
        let keys = if self.server.is_cluster() { CLUSTER_BATCH_KEYS } else { BATCH_KEYS };
        Limits::default().with_max_calls(CALLS).with_max_batch_keys(keys).with_own_timeout()
    }

    async fn audit(&self) -> Result<Audit> {
        self.server.link.audit().await
    }
}

impl Store {
    pub fn new(config: Config) -> Result<Self> {
        Ok(Self { server: Server::new(config)?, listings: Listings::default() })
    }

    pub fn config(&self) -> &Config {
        self.server.config()
    }

    fn shape(&self) -> &Shape {
        &self.server.shape
    }
}

/// The server does not say which key has the wrong type.
fn of_key(key: &Key, error: Error) -> Error {
    match error.kind() {
        ErrorKind::InvalidData => Error::invalid_counter(key, "of another type").with_source(error),
        _ => error,
    }
}
