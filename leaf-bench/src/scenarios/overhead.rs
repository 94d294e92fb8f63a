//! What one uncontended `reserve` costs beyond the least that its database needs.

use std::time::{Duration, Instant};

use leaf_core::Key;
use serde::Serialize;

use super::subject::{Subject, key, reserve, round_trips};
use crate::{Plan, contender::Bare, figures::Spread, line::Line};

const COUNTED_CALLS: u32 = 50;
/// Short enough that both sides meet the same state of the disk, long enough for warm caches.
const CALLS_PER_TURN: u32 = 10;

#[derive(Debug, Serialize)]
pub struct Row {
    pub round_trips: Option<f64>,
    pub reserve_per_second: Option<Spread>,
    pub bare_per_second: Option<Spread>,
    pub ratio_to_bare: Option<Spread>,
}

pub async fn run(subject: &mut Subject<'_>) -> anyhow::Result<Row> {
    let round_trips = warm_round_trips(subject).await?;
    let rates = match subject.contender.bare.take() {
        // In a task, which is where an allocator reserves.
        Some(bare) => {
            tokio::spawn(race(subject.direct().await?, bare, subject.plan.clone())).await??
        }
        None => Vec::new(),
    };
    Ok(Row {
        round_trips,
        reserve_per_second: Spread::of(rates.iter().map(|[ours, _]| *ours)),
        bare_per_second: Spread::of(rates.iter().map(|[_, bare]| *bare)),
        ratio_to_bare: Spread::of(rates.iter().map(|[ours, bare]| ours / bare)),
    })
}

/// The rates of `reserve` and of the bare statement, in each repeat.
async fn race(line: Line, mut bare: Box<dyn Bare>, plan: Plan) -> anyhow::Result<Vec<[f64; 2]>> {
    let ours = key(&line, "ours").await?;
    let theirs = key(&line, "bare").await?;
    warm_up(&line, &ours).await?;
    let mut counter = bare.advance(&theirs, plan.step.cast_signed()).await?;
    let mut rates: Vec<[f64; 2]> = Vec::new();
    for _ in 0..plan.repeats {
        let mut spent = [Duration::ZERO; 2];
        let mut calls = 0u32;
        while spent[0] < plan.duration {
            let started = Instant::now();
            for _ in 0..CALLS_PER_TURN {
                reserve(&line, &ours, plan.step).await?;
            }
            let between = Instant::now();
            for _ in 0..CALLS_PER_TURN {
                let after = bare.advance(&theirs, plan.step.cast_signed()).await?;
                anyhow::ensure!(after > counter, "the bare statement changed nothing");
                counter = after;
            }
            spent = [spent[0] + (between - started), spent[1] + between.elapsed()];
            calls += CALLS_PER_TURN;
        }
        rates.push(spent.map(|time| f64::from(calls) / time.as_secs_f64()));
    }
    Ok(rates)
}

/// A connection's first calls may prepare a statement, as the bare one's does.
async fn warm_up(line: &Line, key: &Key) -> anyhow::Result<()> {
    reserve(line, key, 1).await?;
    reserve(line, key, 1).await
}

async fn warm_round_trips(subject: &Subject<'_>) -> anyhow::Result<Option<f64>> {
    let line = subject.indirect(Duration::ZERO).await?;
    let key = key(&line, "ours").await?;
    warm_up(&line, &key).await?;
    round_trips(&line, &key, COUNTED_CALLS).await
}
