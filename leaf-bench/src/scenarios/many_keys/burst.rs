//! Every key is asked for at the same moment, beside a key that is already in use.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use leaf_core::{Allocator, Error, Key, NewKey, Result};
use leaf_testkit::fresh_name;
use serde::Serialize;
use tokio::{
    task::JoinSet,
    time::{Instant, timeout},
};

use super::common::{DELAY, PATIENCE, names};
use crate::{
    checker::Checker,
    figures::Spread,
    scenarios::{
        outage::draw_until,
        subject::{Subject, key},
    },
};

#[derive(Debug, Serialize)]
pub struct Row {
    pub keys: usize,
    pub are_created: bool,
    /// The keys, over the time until the last one gave an ID.
    pub per_second: Option<Spread>,
    /// That rate, over the best median of the bursts of existing keys.
    pub ratio_to_peak: Option<Spread>,
    /// Calls that failed and said that the allocator is overloaded, in all repeats.
    pub overloaded: usize,
    pub other_failures: usize,
    pub first_other_failure: Option<String>,
    pub open_key_waits: u64,
    /// The most that were made in one repeat. `None` without a proxy.
    pub connections: Option<u64>,
}

struct Outcome {
    per_second: f64,
    failures: Vec<Error>,
    open_key_waits: u64,
    connections: Option<u64>,
}

/// Bursts of a hundredth, a tenth and all of the `existing` keys, and one of new keys.
pub async fn run(subject: &Subject<'_>, existing: &[Key]) -> anyhow::Result<Vec<Row>> {
    let mut rows: Vec<Row> = Vec::new();
    for share in [100, 10, 1] {
        let keys = &existing[..existing.len() / share];
        rows.push(measure(subject, false, || Ok(keys.to_vec())).await?);
    }
    let peak =
        rows.iter().flat_map(|row| row.per_second).map(|rate| rate.median).fold(0.0, f64::max);
    for row in &mut rows {
        row.ratio_to_peak = row.per_second.map(|rate| rate.over(peak));
    }
    rows.push(measure(subject, true, || names(&fresh_name(), existing.len() / 40)).await?);
    Ok(rows)
}

async fn measure(
    subject: &Subject<'_>,
    are_created: bool,
    keys: impl Fn() -> Result<Vec<Key>>,
) -> anyhow::Result<Row> {
    let mut outcomes: Vec<Outcome> = Vec::new();
    for _ in 0..subject.plan.repeats {
        outcomes.push(once(subject, keys()?, are_created).await?);
    }
    let (overloaded, others): (Vec<&Error>, Vec<&Error>) = outcomes
        .iter()
        .flat_map(|outcome| &outcome.failures)
        .partition(|error| error.is_overloaded());
    Ok(Row {
        keys: keys()?.len(),
        are_created,
        per_second: Spread::of(outcomes.iter().map(|outcome| outcome.per_second)),
        ratio_to_peak: None,
        overloaded: overloaded.len(),
        other_failures: others.len(),
        first_other_failure: others.first().map(ToString::to_string),
        open_key_waits: outcomes.iter().map(|outcome| outcome.open_key_waits).sum(),
        connections: outcomes.iter().flat_map(|outcome| outcome.connections).max(),
    })
}

async fn once(subject: &Subject<'_>, keys: Vec<Key>, are_created: bool) -> anyhow::Result<Outcome> {
    let line = subject.indirect(DELAY).await?;
    let checker = &subject.checker;
    let allocator = Allocator::new(Arc::clone(&line));
    let open_key = allocator.sequence(key(&line, "in_use").await?).await?;
    let warm_up: Duration = subject.plan.duration * 4;
    draw_until(&open_key, checker, Instant::now() + warm_up).await?;

    let count = keys.len();
    let waits_before = open_key.stats().waits();
    let started = Instant::now();
    let burst = async {
        let call = |key: Key| first_id(allocator.clone(), key, are_created, Arc::clone(checker));
        keys.into_iter().map(call).collect::<JoinSet<_>>().join_all().await
    };
    let failures = tokio::select! {
        failures = timeout(PATIENCE, burst) => failures.context("some keys never opened")?,
        Err(error) = draw_until(&open_key, checker, started + PATIENCE) => return Err(error),
    };
    Ok(Outcome {
        per_second: count as f64 / started.elapsed().as_secs_f64(),
        failures: failures.into_iter().collect::<Result<Vec<Vec<Error>>>>()?.concat(),
        open_key_waits: open_key.stats().waits() - waits_before,
        connections: line.connections_made(),
    })
}

/// Asks until it has an ID, and gives the failures on the way.
async fn first_id(
    allocator: Allocator,
    key: Key,
    is_created: bool,
    checker: Arc<Checker>,
) -> Result<Vec<Error>> {
    let mut failures: Vec<Error> = Vec::new();
    loop {
        let attempt = async {
            let sequence = if is_created {
                allocator.sequence_or_create(&key, NewKey::default()).await?
            } else {
                allocator.sequence(&key).await?
            };
            sequence.next_id().await
        };
        match attempt.await {
            Ok(id) => {
                checker.issued(&key, id..id + 1);
                return Ok(failures);
            }
            Err(error) if error.is_retryable() => failures.push(error),
            Err(error) => return Err(error),
        }
    }
}
