//! Reading and swapping the values of many keys in one transaction.

use etcd_client::{Compare, CompareOp, KeyValue, Txn, TxnOp, TxnOpResponse, TxnResponse};
use leaf_core::{Error, ErrorKind, Key, Result, backend::Config};
use leaf_driver::{Memo, Reconnecting};

use crate::connection::{Etcd, prefix, run};

/// By default a transaction holds 128 operations, and those inside it count too.
pub(crate) const MAX_KEYS: usize = 127;

pub(crate) type Value = Vec<u8>;

pub(crate) struct Values {
    pub link: Reconnecting<Etcd>,
    /// Each key's value when last seen. While it is current, a write is one round trip.
    seen: Memo<Value>,
}

/// A write on condition that the key has the `old` value, or with `None` that it is missing.
pub(crate) struct Swap<'a> {
    pub key: &'a Key,
    pub old: Option<Value>,
    pub new: Value,
}

pub(crate) enum Swapped {
    /// The key had this before.
    Done(Option<Value>),
    /// Nothing was written, because the key had this.
    Found(Option<Value>),
}

impl Values {
    pub fn new(config: Config) -> Result<Self> {
        Ok(Self { link: Reconnecting::new(Etcd, config)?, seen: Memo::default() })
    }

    /// Only a guess: a swap confirms it, but a refusal to write would not.
    pub fn last_seen(&self, key: &Key) -> Option<Value> {
        self.seen.get(key)
    }

    /// Makes the next write of the key start with a read.
    pub fn forget(&self, key: &Key) {
        self.seen.set(key, None);
    }

    pub async fn read(&self, keys: &[&Key]) -> Result<Vec<Option<Value>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let reads: Vec<TxnOp> = keys.iter().map(|key| self.get(key)).collect();
        let replies = self.commit(Txn::new().and_then(reads)).await?.op_responses();
        let found = keys.iter().zip(&replies).map(|(key, reply)| {
            let value = value_in(reply);
            self.seen.set(key, value.clone());
            value
        });
        Ok(found.collect())
    }

    /// Makes each swap that it can, whatever becomes of the others.
    pub async fn swap(&self, swaps: Vec<Swap<'_>>) -> Result<Vec<Swapped>> {
        let transaction = |swap: &Swap<'_>| self.transaction(swap);
        let replies: Vec<TxnResponse> = match &swaps[..] {
            [] => Vec::new(),
            [only] => vec![self.commit(transaction(only)).await?],
            all => {
                let inner: Vec<TxnOp> = all.iter().map(transaction).map(TxnOp::txn).collect();
                let replies = self.commit(Txn::new().and_then(inner)).await?.op_responses();
                replies.into_iter().map_while(as_transaction).collect()
            }
        };
        Ok(swaps.into_iter().zip(replies).map(|(swap, reply)| self.outcome(swap, &reply)).collect())
    }

    /// Makes `first`, or else whichever of the `others` fits. All are swaps of one key.
    pub async fn swap_any<'a>(&self, first: Swap<'a>, others: Vec<Swap<'a>>) -> Result<Swapped> {
        let mut swaps = others;
        swaps.push(first);
        swaps.sort_by(|a, b| a.old.cmp(&b.old));
        let mut reply = self.commit(self.search(&swaps)).await?;
        // Each reply says which half the server took.
        while swaps.len() > 1 {
            let upper = swaps.split_off(swaps.len() / 2);
            if !reply.succeeded() {
                swaps = upper;
            }
            reply = reply.op_responses().pop().and_then(as_transaction).ok_or_else(|| {
                let message = format!("{} ignored a nested transaction", self.link.config().url());
                Error::new(ErrorKind::InvalidData, message)
            })?;
        }
        Ok(self.outcome(swaps.remove(0), &reply))
    }

    /// A binary search for the key's value among swaps that are sorted by their old values. It is
    /// nested, because etcd refuses two writes of one key unless they are in opposite branches.
    fn search(&self, swaps: &[Swap<'_>]) -> Txn {
        if let [only] = swaps {
            return self.transaction(only);
        }
        let (lower, upper) = swaps.split_at(swaps.len() / 2);
        let middle = upper[0].old.clone().unwrap_or_default();
        Txn::new()
            .when([Compare::value(self.name(upper[0].key), CompareOp::Less, middle)])
            .and_then([TxnOp::txn(self.search(lower))])
            .or_else([TxnOp::txn(self.search(upper))])
    }

    fn transaction(&self, swap: &Swap<'_>) -> Txn {
        let name = self.name(swap.key);
        let condition = match &swap.old {
            Some(old) => Compare::value(&*name, CompareOp::Equal, old.clone()),
            None => Compare::create_revision(&*name, CompareOp::Equal, 0),
        };
        let put = TxnOp::put(name, swap.new.clone(), None);
        Txn::new().when([condition]).and_then([put]).or_else([self.get(swap.key)])
    }

    /// Reads the reply to a swap, and remembers the key's value.
    fn outcome(&self, swap: Swap<'_>, reply: &TxnResponse) -> Swapped {
        if reply.succeeded() {
            self.seen.set(swap.key, Some(swap.new));
            return Swapped::Done(swap.old);
        }
        let found = reply.op_responses().first().and_then(value_in);
        self.seen.set(swap.key, found.clone());
        Swapped::Found(found)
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

fn as_transaction(reply: TxnOpResponse) -> Option<TxnResponse> {
    if let TxnOpResponse::Txn(reply) = reply { Some(reply) } else { None }
}

fn value_in(reply: &TxnOpResponse) -> Option<Value> {
    let TxnOpResponse::Get(found) = reply else { return None };
    found.kvs().first().map(KeyValue::value).map(<[u8]>::to_vec)
}
