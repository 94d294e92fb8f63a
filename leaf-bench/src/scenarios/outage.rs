//! A steady load whose store is cut off for a while.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use futures_util::future::try_join_all;
use leaf_core::{Policy, Sequence};
use serde::Serialize;
use tokio::time::{self, Instant};

use super::subject::{Subject, open};
use crate::{Plan, checker::Checker, figures::Spread, plan::RATE};

const TICK: Duration = Duration::from_millis(1);
/// Repeats start their outages this far apart, to catch the buffer at different levels.
const STAGGER: Duration = Duration::from_millis(37);
const LONGEST_RECOVERY: Duration = Duration::from_secs(30);

#[derive(Debug, Serialize)]
pub struct Row {
    pub policy: String,
    /// Equal to the outage if the buffer outlasted it.
    pub served_seconds: Option<Spread>,
    /// What the buffer held when the store was cut off, at the load's rate.
    pub buffered_seconds: Option<Spread>,
    /// From the store's return to the next ID, in the repeats that ran out.
    pub recovery_seconds: Option<Spread>,
}

struct Outcome {
    served: Duration,
    buffered: u64,
    recovery: Option<Duration>,
}

/// How long the store is away, and how long the load runs before that.
pub fn length(plan: &Plan) -> Duration {
    plan.duration * 4
}

pub async fn run(subject: &Subject<'_>) -> anyhow::Result<Vec<Row>> {
    // Side by side, since each is idle nearly all the time.
    let rows =
        subject.plan.policies().into_iter().enumerate().map(async |(index, (name, policy))| {
            let repeats =
                (0..subject.plan.repeats).map(|repeat| once(subject, index, repeat, policy));
            let outcomes = try_join_all(repeats).await?;
            let each = || outcomes.iter();
            Ok(Row {
                policy: name,
                served_seconds: Spread::of(each().map(|outcome| outcome.served.as_secs_f64())),
                buffered_seconds: Spread::of(
                    each().map(|outcome| outcome.buffered as f64 / f64::from(RATE)),
                ),
                recovery_seconds: Spread::of(
                    each().flat_map(|outcome| outcome.recovery).map(|time| time.as_secs_f64()),
                ),
            })
        });
    try_join_all(rows).await
}

async fn once(
    subject: &Subject<'_>,
    index: usize,
    repeat: u32,
    policy: Policy,
) -> anyhow::Result<Outcome> {
    let line = subject.indirect(Duration::ZERO).await?;
    let sequence = open(Arc::clone(&line), &format!("outage_{index}_{repeat}"), policy).await?;
    let length = length(subject.plan);
    let checker = &subject.checker;
    draw_until(&sequence, checker, Instant::now() + length + STAGGER * repeat).await?;

    line.set_cut(true);
    let cut = Instant::now();
    let buffered = sequence.stats().buffered();
    let restore = async {
        time::sleep_until(cut + length).await;
        line.set_cut(false);
        (Instant::now(), sequence.stats().buffered() == 0)
    };
    let load =
        time::timeout(length + LONGEST_RECOVERY, draw_until(&sequence, checker, cut + length));
    // The load is polled first, so that it is known to be stuck when the buffer is empty.
    let (last_call, (restored, ran_out)) = tokio::join!(biased; load, restore);
    let asked = last_call.context("IDs did not return after the outage")??;
    Ok(if ran_out {
        Outcome { served: asked - cut, buffered, recovery: Some(restored.elapsed()) }
    } else {
        Outcome { served: length, buffered, recovery: None }
    })
}

/// Draws at the rate until a call ends after `end`, and says when that call began.
pub async fn draw_until(
    sequence: &Sequence,
    checker: &Checker,
    end: Instant,
) -> anyhow::Result<Instant> {
    let mut ticks = time::interval(TICK);
    loop {
        ticks.tick().await;
        let asked = Instant::now();
        let ids = sequence.next_ids((TICK * RATE).as_secs()).await?;
        for range in ids.ranges() {
            checker.issued(sequence.key(), range);
        }
        if Instant::now() >= end {
            return Ok(asked);
        }
    }
}
