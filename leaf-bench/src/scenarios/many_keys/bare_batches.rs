//! The baseline of cold opens: each key advanced once by the bare batch statement.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Instant,
};

use anyhow::ensure;
use futures_util::future::try_join_all;
use leaf_core::{Key, NewKey};
use tokio::task::JoinSet;

use crate::contender::{BareBatch, ConnectBareBatch};

const BATCH_KEYS: usize = 500;

pub struct BareBatches {
    connections: Vec<Box<dyn BareBatch>>,
    batches: Arc<[Vec<Key>]>,
    /// The sum of the counters after the last pass, which shows that the next one moved them.
    last_sum: i64,
}

impl BareBatches {
    /// Connects, and makes a pass that is not timed, as the cold opens do.
    pub async fn warm(
        connector: &dyn ConnectBareBatch,
        connections: usize,
        keys: &[Key],
    ) -> anyhow::Result<Self> {
        let connections = try_join_all((0..connections).map(|_| connector.open())).await?;
        let batches = keys.chunks(BATCH_KEYS).map(<[Key]>::to_vec).collect();
        let mut bare = Self { connections, batches, last_sum: 0 };
        bare.keys_per_second().await?;
        Ok(bare)
    }

    /// Makes one pass over the keys, in which each connection takes the next batch when it is free.
    pub async fn keys_per_second(&mut self) -> anyhow::Result<f64> {
        let next_batch = Arc::new(AtomicUsize::new(0));
        let started = Instant::now();
        let mut tasks = JoinSet::new();
        for connection in self.connections.drain(..) {
            tasks.spawn(advance(connection, Arc::clone(&self.batches), Arc::clone(&next_batch)));
        }
        let outcomes = tasks.join_all().await;
        let elapsed = started.elapsed();

        let mut sum = 0;
        for outcome in outcomes {
            let (connection, its_sum) = outcome?;
            self.connections.push(connection);
            sum += its_sum;
        }
        let key_count: usize = self.batches.iter().map(Vec::len).sum();
        let least_sum = self.last_sum + key_count as i64 * NewKey::default().step();
        ensure!(sum >= least_sum, "the bare batches did not advance every key");
        self.last_sum = sum;
        Ok(key_count as f64 / elapsed.as_secs_f64())
    }
}

/// Gives the connection back, with the sum of the counters that it learnt.
async fn advance(
    mut connection: Box<dyn BareBatch>,
    batches: Arc<[Vec<Key>]>,
    next_batch: Arc<AtomicUsize>,
) -> anyhow::Result<(Box<dyn BareBatch>, i64)> {
    let mut sum = 0;
    while let Some(keys) = batches.get(next_batch.fetch_add(1, Relaxed)) {
        let counters = connection.advance_all(keys, NewKey::default().step()).await?;
        ensure!(counters.len() == keys.len(), "a bare batch did not give every key's counter");
        sum += counters.iter().map(|(_, counter)| counter).sum::<i64>();
    }
    Ok((connection, sum))
}
