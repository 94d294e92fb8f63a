//! Many processes that use up small segments of one key as fast as they can.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use leaf_core::{Allocator, Key, Policy, Result};
use serde::Serialize;
use tokio::task::JoinSet;

use super::subject::{Subject, key};
use crate::{
    checker::{Checker, Trail},
    figures::Spread,
};

pub const ALLOCATORS: usize = 32;
pub const STEP: u64 = 20;
const IDS_EACH: u32 = 200;

#[derive(Debug, Serialize)]
pub struct Row {
    pub added_delay_ms: u64,
    pub ids_per_second: Option<Spread>,
    /// The longest that one call waited.
    pub longest_wait_seconds: Option<Spread>,
    /// Calls that timed out and were made again, in all repeats.
    pub failures: u32,
}

pub async fn run(subject: &Subject<'_>) -> anyhow::Result<Vec<Row>> {
    Ok(vec![measure(subject, 0).await?, measure(subject, 20).await?])
}

async fn measure(subject: &Subject<'_>, added_delay_ms: u64) -> anyhow::Result<Row> {
    let key = key(&subject.direct().await?, "contended").await?;
    let mut lines = Vec::new();
    for _ in 0..ALLOCATORS {
        lines.push(subject.indirect(Duration::from_millis(added_delay_ms)).await?);
    }
    let mut rates = Vec::<f64>::new();
    let mut longest_waits = Vec::<f64>::new();
    let mut failures = 0u32;
    for _ in 0..subject.plan.repeats {
        let started = Instant::now();
        let mut tasks = JoinSet::new();
        for line in &lines {
            let allocator =
                Allocator::builder(Arc::clone(line)).policy(Policy::fixed(STEP)).build()?;
            tasks.spawn(draw(allocator, key.clone(), Arc::clone(&subject.checker)));
        }
        let outcomes =
            tasks.join_all().await.into_iter().collect::<Result<Vec<(Duration, u32)>>>()?;
        rates.push(ALLOCATORS as f64 * f64::from(IDS_EACH) / started.elapsed().as_secs_f64());
        longest_waits
            .extend(outcomes.iter().map(|(wait, _)| *wait).max().map(|wait| wait.as_secs_f64()));
        failures += outcomes.iter().map(|(_, failures)| failures).sum::<u32>();
    }
    let ids_per_second = Spread::of(rates);
    let longest_wait_seconds = Spread::of(longest_waits);
    Ok(Row { added_delay_ms, ids_per_second, longest_wait_seconds, failures })
}

/// Gives the longest wait, and the number of failures.
async fn draw(allocator: Allocator, key: Key, checker: Arc<Checker>) -> Result<(Duration, u32)> {
    const MAX_FAILURES: u32 = 20;
    let mut trail = Trail::new(&checker, &key);
    let mut longest = Duration::ZERO;
    let mut drawn = 0u32;
    let mut failures = 0u32;
    while drawn < IDS_EACH {
        let asked = Instant::now();
        match async { allocator.sequence(&key).await?.next_id().await }.await {
            Ok(id) => {
                trail.push(id);
                drawn += 1;
            }
            Err(error) if error.is_retryable() && failures < MAX_FAILURES => failures += 1,
            Err(error) => return Err(error),
        }
        longest = longest.max(asked.elapsed());
    }
    Ok((longest, failures))
}
