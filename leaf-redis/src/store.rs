use leaf_core::{
    Error, Key, NewKey, Result,
    backend::{
        Audit, Batch, Change, Config, Counter, Limits, Page, PageRequest, Request, Reservation,
        SegmentStore, async_trait,
    },
};
use leaf_driver::in_parts;
use redis::Cmd;

use crate::{
    listing::Listings,
    server::{Access, Server},
};

// Sent whole each time, so that a restart or a failover cannot leave the server without them.
const RESERVE: &str =
    concat!(include_str!("scripts/at_most.lua"), include_str!("scripts/reserve.lua"));
const UPDATE: &str =
    concat!(include_str!("scripts/at_most.lua"), include_str!("scripts/update.lua"));
const CREATE: &str = include_str!("scripts/create.lua");

const CALLS: usize = 6;
const BATCH_KEYS: usize = 500;
/// In a cluster each key waits for the replicas by itself.
const CLUSTER_BATCH_KEYS: usize = 100;

/// `max_id`, `step` and `description`, as stored.
type Fields = (Option<Vec<u8>>, Option<Vec<u8>>, Option<Vec<u8>>);
/// Whether the script moved the counter, and `max_id` and `step` as they were before.
type Advanced = (bool, Option<Vec<u8>>, Option<Vec<u8>>);

pub(crate) struct Store {
    server: Server,
    listings: Listings,
}

#[async_trait]
impl SegmentStore for Store {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        let command = self.reserve_command(request);
        reservation(request, self.server.one(Access::Write, request.key(), command).await?)
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        new.validate()?;
        self.server.one(Access::Write, key, self.create_command(key, new)).await
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        counter(key, self.server.one(Access::Read, key, self.read_command(key)).await?)
    }

    async fn list(&self, request: &PageRequest) -> Result<Page> {
        let (keys, cursor) = self.listings.page(&self.server, request).await?;
        let found = self.get_many(&keys).await?.into_iter().filter_map(Result::transpose);
        Ok(Page::new(found.collect::<Result<_>>()?, cursor))
    }

    async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        change.validate()?;
        let values = [change.next_id(), change.step()].map(number_or_blank);
        let fields = self.server.one(Access::Write, key, self.server.script(UPDATE, key, &values));
        counter(key, fields.await?)?.ok_or_else(|| Error::unknown_key(key))
    }

    async fn reserve_many(&self, requests: &[Request]) -> Batch<Reservation> {
        in_parts(requests, self.limits().batch_keys(), |part| async move {
            let commands =
                part.iter().map(|request| (request.key(), self.reserve_command(request)));
            let replies = self.server.each(Access::Write, commands.collect()).await?;
            Ok(part
                .iter()
                .zip(replies)
                .map(|(request, reply)| reservation(request, reply?))
                .collect())
        })
        .await
    }

    async fn create_many(&self, keys: &[(Key, NewKey)]) -> Batch<bool> {
        in_parts(keys, self.limits().batch_keys(), |part| async move {
            part.iter().try_for_each(|(_, new)| new.validate())?;
            let commands = part.iter().map(|(key, new)| (key, self.create_command(key, new)));
            self.server.each(Access::Write, commands.collect()).await
        })
        .await
    }

    async fn get_many(&self, keys: &[Key]) -> Batch<Option<Counter>> {
        in_parts(keys, BATCH_KEYS, |part| async move {
            let commands = part.iter().map(|key| (key, self.read_command(key)));
            let replies = self.server.each(Access::Read, commands.collect()).await?;
            Ok(part.iter().zip(replies).map(|(key, reply)| counter(key, reply?)).collect())
        })
        .await
    }

    fn limits(&self) -> Limits {
        let keys = if self.server.is_cluster() { CLUSTER_BATCH_KEYS } else { BATCH_KEYS };
        Limits::default().with_calls(CALLS).with_batch_keys(keys).with_own_timeout()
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

    fn reserve_command(&self, request: &Request) -> Cmd {
        let highest = Some(request.highest_start()).filter(|highest| *highest >= 0);
        self.server.script(
            RESERVE,
            request.key(),
            (request.size(), request.floor(), number_or_blank(highest)),
        )
    }

    fn create_command(&self, key: &Key, new: &NewKey) -> Cmd {
        self.server.script(CREATE, key, (new.first_id(), new.step(), new.description()))
    }

    fn read_command(&self, key: &Key) -> Cmd {
        let mut read = redis::cmd("HMGET");
        read.arg(self.server.name(key.as_str())).arg(&["max_id", "step", "description"]);
        read
    }
}

fn reservation(request: &Request, (moved, max_id, step): Advanced) -> Result<Reservation> {
    let key = request.key();
    let before = counter(key, (max_id, step, None))?.ok_or_else(|| Error::unknown_key(key))?;
    let answer = request.try_against(&before)?;
    if answer.range().is_some() != moved {
        return Err(Error::invalid_counter(key, "oddly spelt"));
    }
    Ok(answer)
}

fn number_or_blank(number: Option<i64>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}

fn counter(key: &Key, (max_id, step, description): Fields) -> Result<Option<Counter>> {
    let [max_id, step, description] = [max_id, step, description]
        .map(|field| field.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
    if max_id.is_none() && step.is_none() {
        return Ok(None);
    }
    let max_id = max_id.as_deref().unwrap_or("missing");
    let next_id = max_id.parse().ok().filter(|next_id| *next_id >= 0);
    let counter =
        Counter::new(key.clone(), next_id.ok_or_else(|| Error::invalid_counter(key, max_id))?);
    Ok(Some(counter.with_step(step.and_then(|s| s.parse().ok())).with_description(description)))
}
