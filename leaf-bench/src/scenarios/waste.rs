//! Processes that start, issue some IDs flat out, and exit with the rest.

use std::{sync::Arc, time::Duration};

use leaf_core::Policy;
use serde::Serialize;

use super::subject::{Subject, open};
use crate::{checker::Trail, figures::Spread, line::Line};

/// Time for the last prefetch to land, as a process that does not exit at once would give it.
const LINGER: Duration = Duration::from_millis(20);

#[derive(Debug, Serialize)]
pub struct Row {
    pub policy: String,
    pub issued: u64,
    pub never_issued: Option<Spread>,
}

pub async fn run(subject: &Subject<'_>) -> anyhow::Result<Vec<Row>> {
    let line = Arc::new(subject.direct().await?);
    let step = subject.plan.step;
    let mut rows: Vec<Row> = Vec::new();
    for (name, policy) in subject.plan.policies() {
        // Not multiples of the step, which would flatter the policies that keep to it.
        for issued in [10, step * 19 / 20 + 11, step * 41 / 2 + 12] {
            let mut samples: Vec<f64> = Vec::new();
            for _ in 0..subject.plan.repeats {
                samples.push(once(subject, &line, policy, issued).await? as f64);
            }
            rows.push(Row { policy: name.clone(), issued, never_issued: Spread::of(samples) });
        }
    }
    Ok(rows)
}

async fn once(
    subject: &Subject<'_>,
    line: &Arc<Line>,
    policy: Policy,
    issued: u64,
) -> leaf_core::Result<u64> {
    let sequence = open(Arc::clone(line), "waste", policy).await?;
    let mut trail = Trail::new(&subject.checker, sequence.key());
    for _ in 0..issued {
        trail.push(sequence.next_id().await?);
    }
    tokio::time::sleep(LINGER).await;
    Ok(sequence.stats().buffered())
}
