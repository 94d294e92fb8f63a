use std::{ops::Range, sync::Arc, time::Duration};

use fastrand::Rng;
use futures_util::future::join_all;
use leaf_any::{backend::Side, *};
use leaf_testkit::{Ledger, eventually};
use tokio::task::JoinSet;

const KEYS: usize = 300;
const STEP: u64 = 40_000;

pub struct Load {
    keys: Arc<Vec<(Key, Ledger)>>,
    allocators: Vec<Allocator>,
    pairs: Vec<WitnessedStore>,
    workers: JoinSet<()>,
}

impl Load {
    pub async fn start([primary, witness]: [String; 2], mut rng: Rng) -> Self {
        let keys =
            (0..KEYS).map(|number| (format!("key-{number}").parse().unwrap(), Ledger::default()));
        let mut load = Self {
            keys: Arc::new(keys.collect()),
            allocators: vec![],
            pairs: vec![],
            workers: JoinSet::new(),
        };
        let adaptive = Policy::adaptive().step(STEP).max_segment(STEP * 3);
        for policy in [
            Policy::fixed(STEP),
            Policy::on_demand(STEP),
            adaptive,
            adaptive.max_age(Duration::from_secs(60)),
        ] {
            let pair = WitnessedStore::new(
                connect(&primary).await.unwrap(),
                connect(&witness).await.unwrap(),
            );
            let allocator = Allocator::builder(pair.clone()).policy(policy).build().unwrap();
            let open = load
                .keys
                .iter()
                .map(|(key, _)| allocator.sequence_or_create(key, NewKey::default()));
            join_all(open).await.into_iter().for_each(|opened| drop(opened.unwrap()));
            for _ in 0..4 {
                load.workers.spawn(work(allocator.clone(), Arc::clone(&load.keys), rng.fork()));
            }
            load.allocators.push(allocator);
            load.pairs.push(pair);
        }
        load
    }

    pub fn ids(&self) -> u64 {
        self.keys.iter().map(|(_, ledger)| ledger.count()).sum()
    }

    pub fn healed(&self) -> u64 {
        self.pairs.iter().map(|pair| pair.healed(Side::Primary) + pair.healed(Side::Witness)).sum()
    }

    /// Every key gets a new range, and every allocator gets some. Then the stores are levelled, as
    /// `leaf sync` would, so that the next loss is the only one.
    pub async fn expect_recovery(&mut self) {
        let reserve = async |(number, (key, ledger)): (usize, &(Key, Ledger))| {
            let allocator = &self.allocators[number % self.allocators.len()];
            let ids =
                eventually("the key is served", async || passing(allocator.reserve(key, 1).await))
                    .await;
            record(key, ledger, ids);
        };
        join_all(self.keys.iter().enumerate().map(reserve)).await;
        let (pair, keys) =
            (&self.pairs[0], Vec::from_iter(self.keys.iter().map(|(key, _)| key.clone())));
        eventually("the stores are level", async || {
            let lags: Vec<_> =
                pair.lags(&keys).await.into_iter().map(passing).collect::<Option<_>>()?;
            pair.sync(&Vec::from_iter(lags.into_iter().flatten()))
                .await
                .into_iter()
                .try_for_each(passing)
        })
        .await;
        assert!(self.workers.try_join_next().is_none(), "a worker failed");
    }
}

async fn work(allocator: Allocator, keys: Arc<Vec<(Key, Ledger)>>, mut rng: Rng) {
    loop {
        let (key, ledger) = &keys[rng.usize(..KEYS)];
        let Some(sequence) = passing(allocator.sequence(key).await) else { continue };
        let one = |id| record(key, ledger, id..id + 1);
        match rng.u8(..100) {
            0 => drop(allocator.close(key)),
            1 => sequence.discard(),
            2..30 => passing(sequence.next_id().await).into_iter().for_each(one),
            30..40 => passing(sequence.local().next_id().await).into_iter().for_each(one),
            _ => {
                let ids = passing(sequence.next_ids(rng.u64(1..=STEP)).await).unwrap_or_default();
                ids.ranges().for_each(|ids| record(key, ledger, ids));
            }
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// A fault may fail a call, but never in a way that needs an operator.
fn passing<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| assert!(error.is_retryable(), "{error:?}")).ok()
}

fn record(key: &Key, ledger: &Ledger, ids: Range<i64>) {
    ledger.record(ids).unwrap_or_else(|repeat| panic!("{key}: {repeat}"));
}
