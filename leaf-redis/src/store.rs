use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use leaf_core::{
    Error, Key, NewKey, Result,
    backend::{
        Audit, Change, Config, Counter, Page, PageRequest, Request, Reservation, SegmentStore,
        async_trait,
    },
};

use crate::{audit::audit, server::Server};

// Sent whole each time, so that a restart or a failover cannot leave the server without them.
const RESERVE: &str =
    concat!(include_str!("scripts/at_most.lua"), include_str!("scripts/reserve.lua"));
const UPDATE: &str =
    concat!(include_str!("scripts/at_most.lua"), include_str!("scripts/update.lua"));
const CREATE: &str = include_str!("scripts/create.lua");

const SCAN_BATCH: u32 = 1000;
const READS_IN_FLIGHT: usize = 100;

/// `max_id`, `step` and `description`, as stored.
type Fields = (Option<Vec<u8>>, Option<Vec<u8>>, Option<Vec<u8>>);

pub(crate) struct Store {
    server: Server,
}

#[async_trait]
impl SegmentStore for Store {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        let key = request.key();
        let highest = Some(request.highest_start()).filter(|highest| *highest >= 0);
        let values = (request.size(), number_or_blank(highest));
        let (moved, max_id, step): (bool, _, _) = self.server.write(RESERVE, key, values).await?;
        let before = counter(key, (max_id, step, None))?.ok_or_else(|| Error::unknown_key(key))?;
        let answer = request.against(&before);
        if answer.range().is_some() != moved {
            return Err(Error::invalid_counter(key, "oddly spelt"));
        }
        Ok(answer)
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        new.validate()?;
        self.server.write(CREATE, key, (new.first_id(), new.step(), new.description())).await
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        let mut read = redis::cmd("HMGET");
        read.arg(self.server.name(key.as_str())).arg(&["max_id", "step", "description"]);
        counter(key, self.server.ask(&None, &read).await?)
    }

    async fn list(&self, request: &PageRequest) -> Result<Page> {
        let keys = self.first_keys(request).await?;
        let cursor = keys.last().filter(|_| keys.len() >= request.limit()).map(Key::to_string);
        let reads = stream::iter(keys).map(|key| async move { self.get(&key).await });
        let found: Vec<Option<Counter>> = reads.buffered(READS_IN_FLIGHT).try_collect().await?;
        Ok(Page::new(found.into_iter().flatten().collect(), cursor))
    }

    async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        change.validate()?;
        let values = [change.next_id(), change.step()].map(number_or_blank);
        counter(key, self.server.write(UPDATE, key, &values).await?)?
            .ok_or_else(|| Error::unknown_key(key))
    }

    async fn audit(&self) -> Result<Audit> {
        audit(&self.server).await
    }
}

impl Store {
    pub fn new(config: Config) -> Result<Self> {
        Ok(Self { server: Server::new(config)? })
    }

    pub fn config(&self) -> &Config {
        self.server.config()
    }

    /// Scans everything for each page, because `SCAN` has no order and may repeat a key.
    async fn first_keys(&self, request: &PageRequest) -> Result<BTreeSet<Key>> {
        let (prefix, after) = (self.server.name(""), request.cursor().unwrap_or_default());
        let mut keys: BTreeSet<Key> = BTreeSet::new();
        for node in self.server.primaries().await? {
            let mut position = Some(0u64);
            while let Some(from) = position {
                let mut scan = redis::cmd("SCAN");
                scan.arg(from).arg("MATCH").arg(self.server.name("*")).arg("COUNT").arg(SCAN_BATCH);
                let (next, names): (u64, Vec<Vec<u8>>) = self.server.ask(&node, &scan).await?;
                let names = names
                    .iter()
                    .filter_map(|name| str::from_utf8(name).ok()?.strip_prefix(&prefix));
                keys.extend(names.filter(|name| *name > after).flat_map(Key::new));
                while keys.len() > request.limit() {
                    keys.pop_last();
                }
                position = (next != 0).then_some(next);
            }
        }
        Ok(keys)
    }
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
