//! Busy keys that have all run dry, while the store is away and after it returns.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use futures_util::{StreamExt, TryStreamExt, stream};
use leaf_core::{Allocator, Key, Result, Sequence};
use serde::Serialize;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use super::common::{DELAY, PATIENCE};
use crate::{checker::Checker, figures::Spread, scenarios::subject::Subject};

#[derive(Debug, Serialize)]
pub struct Row {
    pub keys: usize,
    pub outage_seconds: f64,
    /// From the store's return until the last key was served.
    pub recovery_seconds: Option<Spread>,
    /// The most in one repeat, from the cut to the end. `None` without a proxy.
    pub attempts_to_connect: Option<u64>,
}

pub async fn run(subject: &Subject<'_>, keys: &[Key]) -> anyhow::Result<Row> {
    let length: Duration = subject.plan.duration * 32;
    let mut outcomes: Vec<(Duration, Option<u64>)> = Vec::new();
    for _ in 0..subject.plan.repeats {
        outcomes.push(once(subject, keys, length).await?);
    }
    Ok(Row {
        keys: keys.len(),
        outage_seconds: length.as_secs_f64(),
        recovery_seconds: Spread::of(outcomes.iter().map(|(time, _)| time.as_secs_f64())),
        attempts_to_connect: outcomes.iter().flat_map(|(_, attempts)| *attempts).max(),
    })
}

async fn once(
    subject: &Subject<'_>,
    keys: &[Key],
    length: Duration,
) -> anyhow::Result<(Duration, Option<u64>)> {
    let line = subject.indirect(DELAY).await?;
    let allocator = Allocator::new(Arc::clone(&line));
    let opens: Vec<_> = keys.iter().map(|key| allocator.sequence(key)).collect();
    let sequences: Vec<Sequence> = stream::iter(opens).buffer_unordered(500).try_collect().await?;

    let made_before = line.connections_made();
    line.set_cut(true);
    // The worst case: no key has a buffer to ride out the outage on.
    for sequence in &sequences {
        sequence.discard();
    }
    let caller = |sequence: Sequence| keep_asking(sequence, Arc::clone(&subject.checker));
    let callers: JoinSet<Result<()>> = sequences.into_iter().map(caller).collect();
    sleep(length).await;
    line.set_cut(false);
    let restored = Instant::now();
    let served =
        timeout(PATIENCE, callers.join_all()).await.context("some keys never recovered")?;
    served.into_iter().collect::<Result<()>>()?;
    let attempts = line.connections_made().zip(made_before).map(|(now, before)| now - before);
    Ok((restored.elapsed(), attempts))
}

async fn keep_asking(sequence: Sequence, checker: Arc<Checker>) -> Result<()> {
    loop {
        match sequence.next_id().await {
            Err(error) if error.is_retryable() => {}
            result => return result.map(|id| checker.issued(sequence.key(), id..id + 1)),
        }
    }
}
