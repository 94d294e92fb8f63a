//! Every write is a compare-and-swap on the whole value. Unlike a revision number, a value cannot
//! match by chance after a restore.

use etcd_client::{Compare, CompareOp, GetOptions, Txn, TxnOp, TxnOpResponse, TxnResponse};
use leaf_core::{
    Error, ErrorKind, Key, Result,
    backend::{Audit, Config, Limits, PageRequest, async_trait},
};
use leaf_driver::{CompareAndSwap, Listing, Reconnecting, Stored, Swap, Swapped};

use crate::connection::{Etcd, prefix, run};

/// By default a transaction holds 128 operations, and those inside it count too.
const MAX_KEYS: usize = 127;
/// Keeps a reply under gRPC's 4 MiB.
const MAX_PAGE: usize = 2000;
/// Batches are small here, and calls share one connection.
const CALLS: usize = 16;

pub(crate) struct Values {
    link: Reconnecting<Etcd>,
}

#[async_trait]
impl CompareAndSwap for Values {
    type Version = ();

    const MAY_GUESS: bool = true;
    const TRIES_MANY_VALUES: bool = true;

    async fn read(&self, key: &Key) -> Result<Option<Stored<()>>> {
        Ok(self.read_many(&[key]).await?.pop().flatten())
    }

    async fn swap(&self, swap: &Swap<'_, ()>) -> Result<Swapped<()>> {
        Ok(outcome(&self.commit(self.transaction(swap)).await?))
    }

    async fn list(&self, request: &PageRequest) -> Result<Listing> {
        let config = self.link.config();
        let prefix = prefix(config);
        let from = &format!("{prefix}{}\0", request.cursor().unwrap_or_default());
        // `0` is the character after `/`.
        let range = GetOptions::new().with_range(format!("{}0", config.table()));
        let range = &range.with_limit(request.limit().min(MAX_PAGE) as i64);
        let reply = run(&self.link, |mut client| async move {
            client.get(from.as_str(), Some(range.clone())).await
        })
        .await?;
        let named = reply.kvs().iter().filter_map(|entry| {
            Some((entry.key_str().ok()?.strip_prefix(&prefix)?, entry.value()))
        });
        let last = named.clone().next_back().filter(|_| reply.more());
        let values = named.filter_map(|(name, value)| Some((Key::new(name).ok()?, value.to_vec())));
        Ok(Listing { values: values.collect(), cursor: last.map(|(name, _)| name.to_owned()) })
    }

    async fn audit(&self) -> Result<Audit> {
        self.link.audit().await
    }

    async fn read_many(&self, keys: &[&Key]) -> Result<Vec<Option<Stored<()>>>> {
        let reads: Vec<TxnOp> = keys.iter().map(|key| self.get(key)).collect();
        let replies = self.commit(Txn::new().and_then(reads)).await?.op_responses();
        Ok(replies.iter().map(value_in).collect())
    }

    async fn swap_many(&self, swaps: &[Swap<'_, ()>]) -> Result<Vec<Swapped<()>>> {
        let inner: Vec<TxnOp> =
            swaps.iter().map(|swap| TxnOp::txn(self.transaction(swap))).collect();
        let replies = self.commit(Txn::new().and_then(inner)).await?.op_responses();
        Ok(replies.into_iter().map_while(as_transaction).map(|reply| outcome(&reply)).collect())
    }

    async fn swap_any(&self, swaps: &[Swap<'_, ()>]) -> Result<(usize, Swapped<()>)> {
        let mut indexes: Vec<usize> = (0..swaps.len()).collect();
        indexes.sort_by_key(|index| old_value(&swaps[*index]));
        let mut reply = self.commit(self.search(swaps, &indexes)).await?;
        // Each reply says which half the server took.
        while indexes.len() > 1 {
            let upper = indexes.split_off(indexes.len() / 2);
            if !reply.succeeded() {
                indexes = upper;
            }
            reply = reply.op_responses().pop().and_then(as_transaction).ok_or_else(|| {
                let message = format!("{} ignored a nested transaction", self.link.config().url());
                Error::new(ErrorKind::InvalidData, message)
            })?;
        }
        Ok((indexes[0], outcome(&reply)))
    }

    async fn has_counters_in(&self, table: &str) -> Result<bool> {
        let first = |mut client: etcd_client::Client| async move {
            let options = GetOptions::new().with_prefix().with_limit(1);
            client.get(format!("{table}/"), Some(options)).await
        };
        Ok(!run(&self.link, first).await?.kvs().is_empty())
    }

    fn limits(&self) -> Limits {
        Limits::default().with_max_calls(CALLS).with_max_batch_keys(MAX_KEYS).with_own_timeout()
    }
}

impl Values {
    pub fn new(config: Config) -> Result<Self> {
        Ok(Self { link: Reconnecting::new(Etcd, config)? })
    }

    /// A binary search for the key's value, among `indexes` that are sorted by their old values. It
    /// is nested, because etcd refuses two writes of one key unless they are in opposite branches.
    fn search(&self, swaps: &[Swap<'_, ()>], indexes: &[usize]) -> Txn {
        if let [only] = indexes {
            return self.transaction(&swaps[*only]);
        }
        let (lower, upper) = indexes.split_at(indexes.len() / 2);
        let middle = &swaps[upper[0]];
        Txn::new()
            .when([Compare::value(self.name(middle.key), CompareOp::Less, old_value(middle))])
            .and_then([TxnOp::txn(self.search(swaps, lower))])
            .or_else([TxnOp::txn(self.search(swaps, upper))])
    }

    fn transaction(&self, swap: &Swap<'_, ()>) -> Txn {
        let name = self.name(swap.key);
        let condition = match &swap.old {
            Some(old) => Compare::value(&*name, CompareOp::Equal, old.value.clone()),
            None => Compare::create_revision(&*name, CompareOp::Equal, 0),
        };
        let put = TxnOp::put(name, swap.new.clone(), None);
        Txn::new().when([condition]).and_then([put]).or_else([self.get(swap.key)])
    }

    fn get(&self, key: &Key) -> TxnOp {
        TxnOp::get(self.name(key), None)
    }

    async fn commit(&self, txn: Txn) -> Result<TxnResponse> {
        let txn = &txn;
        run(&self.link, |client| async move { client.kv_client().txn(txn.clone()).await }).await
    }

    fn name(&self, key: &Key) -> String {
        prefix(self.link.config()) + key.as_str()
    }
}

fn old_value<'a>(swap: &'a Swap<'_, ()>) -> &'a [u8] {
    swap.old.as_ref().map_or(&[], |old| &old.value)
}

fn outcome(reply: &TxnResponse) -> Swapped<()> {
    if reply.succeeded() {
        return Swapped::Done(());
    }
    Swapped::Found(reply.op_responses().first().and_then(value_in))
}

fn as_transaction(reply: TxnOpResponse) -> Option<TxnResponse> {
    if let TxnOpResponse::Txn(reply) = reply { Some(reply) } else { None }
}

fn value_in(reply: &TxnOpResponse) -> Option<Stored<()>> {
    let TxnOpResponse::Get(found) = reply else { return None };
    Some(Stored { value: found.kvs().first()?.value().to_vec(), version: () })
}
