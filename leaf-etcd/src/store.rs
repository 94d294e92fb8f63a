//! Every write is a compare-and-swap on the whole value. Unlike a revision number, a value cannot
//! match by chance after a restore.

use std::time::{Duration, Instant, SystemTime};

use etcd_client::{Compare, CompareOp, GetOptions, KeyValue, Txn, TxnOp, TxnOpResponse};
use leaf_core::{
    Error, ErrorKind, Key, NewKey, Result,
    backend::{
        Audit, Change, Config, Counter, Page, PageRequest, Request, Reservation, SegmentStore,
        async_trait,
    },
};
use leaf_driver::{Memo, Reconnecting, backoff};
use serde_json::Value;

use crate::{
    audit::audit,
    connection::{Etcd, prefix, run},
};

const FIRST_BACKOFF: Duration = Duration::from_millis(2);
const MAX_BACKOFF: Duration = Duration::from_millis(64);
/// Many times the store's timeout, since each try does reach the server.
const CONTENTION_TIMEOUTS: u32 = 10;
/// Keeps a reply under gRPC's 4 MiB.
const MAX_PAGE: usize = 2000;

pub(crate) struct Store {
    link: Reconnecting<Etcd>,
    /// Each key's value when last seen. While it is current, a write is one round trip.
    seen: Memo<Vec<u8>>,
}

#[async_trait]
impl SegmentStore for Store {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        let advance = |counter: &Counter| {
            Some(counter.clone().with_next_id(request.against(counter).range()?.end))
        };
        Ok(request.against(&self.modify(request.key(), advance).await?))
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        new.validate()?;
        let is_missing = Compare::create_revision(self.name(key), CompareOp::Equal, 0);
        self.swap(key, is_missing, encode(&Counter::starting(key, new), b"{}"))
            .await
            .map(|lost| lost.is_ok())
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        self.read(key).await?.map(|value| decode(key, &value)).transpose()
    }

    async fn list(&self, request: &PageRequest) -> Result<Page> {
        let (prefix, limit) = (prefix(self.config()), request.limit().min(MAX_PAGE));
        let from = format!("{prefix}{}\0", request.cursor().unwrap_or_default());
        // `0` is the character after `/`.
        let range = GetOptions::new().with_range(format!("{}0", self.config().table()));
        let (from, range) = (from.as_str(), &range.with_limit(limit as i64));
        let reply =
            run(
                &self.link,
                |mut client| async move { client.get(from, Some(range.clone())).await },
            )
            .await?;
        let named = reply.kvs().iter().filter_map(|entry| {
            Some((entry.key_str().ok()?.strip_prefix(&prefix)?, entry.value()))
        });
        let cursor = named.clone().next_back().filter(|_| reply.more());
        let counters = named.filter_map(|(name, value)| Some(decode(&Key::new(name).ok()?, value)));
        Ok(Page::new(counters.collect::<Result<_>>()?, cursor.map(|(name, _)| name.to_owned())))
    }

    async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        change.validate()?;
        let apply = |counter: &Counter| {
            Some(change.applied_to(counter.clone())).filter(|after| after != counter)
        };
        Ok(change.applied_to(self.modify(key, apply).await?))
    }

    async fn audit(&self) -> Result<Audit> {
        audit(&self.link).await
    }
}

impl Store {
    pub fn new(config: Config) -> Result<Self> {
        Ok(Self { link: Reconnecting::new(Etcd::new(&config)?, config)?, seen: Memo::default() })
    }

    pub fn config(&self) -> &Config {
        self.link.config()
    }

    /// Writes what `change` makes of the counter, if anything, and gives the counter as it was.
    async fn modify(
        &self,
        key: &Key,
        change: impl Fn(&Counter) -> Option<Counter>,
    ) -> Result<Counter> {
        let give_up = Instant::now() + self.config().timeout() * CONTENTION_TIMEOUTS;
        // A remembered value is only a guess: a swap confirms it, but a refusal would not.
        let writes =
            |value: &Vec<u8>| decode(key, value).is_ok_and(|found| change(&found).is_some());
        let guess = self.seen.get(key).filter(writes);
        let mut current = if guess.is_some() { guess } else { self.read(key).await? };
        let mut conflicts: u32 = 0;
        while Instant::now() < give_up {
            let value = current.ok_or_else(|| Error::unknown_key(key))?;
            let before = decode(key, &value)?;
            let Some(after) = change(&before) else { return Ok(before) };
            let after = encode(&after, &value);
            let is_unchanged = Compare::value(self.name(key), CompareOp::Equal, value);
            current = match self.swap(key, is_unchanged, after).await? {
                Ok(()) => return Ok(before),
                Err(found) => found,
            };
            conflicts += 1;
            // The first miss is usually an old guess, and no race.
            if conflicts > 1 {
                tokio::time::sleep(backoff(conflicts - 1, FIRST_BACKOFF, MAX_BACKOFF)).await;
                // After a pause the value in hand is likely stale, and a read costs no disk write.
                current = self.read(key).await?;
            }
        }
        let message = format!("too many clients race for key {key:?}: give it a larger step");
        Err(Error::new(ErrorKind::Unavailable, message))
    }

    /// Writes `value` if `condition` holds, and otherwise gives what is there.
    async fn swap(
        &self,
        key: &Key,
        condition: Compare,
        value: Vec<u8>,
    ) -> Result<Result<(), Option<Vec<u8>>>> {
        let put = TxnOp::put(self.name(key), value.clone(), None);
        let txn = &Txn::new()
            .when([condition])
            .and_then([put])
            .or_else([TxnOp::get(self.name(key), None)]);
        let reply =
            run(&self.link, |client| async move { client.kv_client().txn(txn.clone()).await })
                .await?;
        if reply.succeeded() {
            self.seen.set(key, Some(value));
            return Ok(Ok(()));
        }
        let found = match reply.op_responses().first() {
            Some(TxnOpResponse::Get(found)) => first_value(found.kvs()),
            _ => None,
        };
        self.seen.set(key, found.clone());
        Ok(Err(found))
    }

    async fn read(&self, key: &Key) -> Result<Option<Vec<u8>>> {
        let reply =
            run(&self.link, |mut client| async move { client.get(self.name(key), None).await });
        let found = first_value(reply.await?.kvs());
        self.seen.set(key, found.clone());
        Ok(found)
    }

    fn name(&self, key: &Key) -> String {
        prefix(self.config()) + key.as_str()
    }
}

fn first_value(entries: &[KeyValue]) -> Option<Vec<u8>> {
    entries.first().map(|entry| entry.value().to_vec())
}

/// Keeps the other fields of the `old` value, which a later version may have added.
fn encode(counter: &Counter, old: &[u8]) -> Vec<u8> {
    let mut value = Value::Object(serde_json::from_slice(old).unwrap_or_default());
    // A string, because many JSON tools round numbers above 2^53.
    value["max_id"] = counter.next_id().to_string().into();
    value["step"] = counter.step().into();
    value["description"] = counter.description().into();
    value["update_time"] = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().into();
    value.to_string().into_bytes()
}

fn decode(key: &Key, bytes: &[u8]) -> Result<Counter> {
    let value: Value = serde_json::from_slice(bytes).unwrap_or_default();
    let number = |name: &str| value[name].as_i64().or_else(|| value[name].as_str()?.parse().ok());
    let next_id = number("max_id").filter(|next_id| *next_id >= 0);
    let next_id =
        next_id.ok_or_else(|| Error::invalid_counter(key, String::from_utf8_lossy(bytes)))?;
    let description = value["description"].as_str().map(str::to_owned);
    Ok(Counter::new(key.clone(), next_id).with_step(number("step")).with_description(description))
}
