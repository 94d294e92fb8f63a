//! One task that draws IDs flat out.

use std::{
    hint::black_box,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use leaf_core::{MemoryStore, Policy, Result, Sequence};
use serde::Serialize;

use super::subject::{Subject, open};
use crate::{checker::Trail, figures::Spread, plan::stepped_policies};

/// The store and its baselines take turns, so that all meet the same state of the machine.
const TURNS: u32 = 2;

#[derive(Debug, Serialize)]
pub struct Row {
    pub policy: String,
    pub per_second: Option<Spread>,
    /// For the default policy.
    pub ratio_to_memory: Option<Spread>,
    pub ratio_to_atomic: Option<Spread>,
}

#[derive(Default)]
struct Work {
    ids: u64,
    time: Duration,
}

pub async fn run(subject: &Subject<'_>) -> anyhow::Result<Vec<Row>> {
    let plan = subject.plan;
    let line = Arc::new(subject.direct().await?);
    let mut policies = vec![("a round trip per ID".to_owned(), Policy::on_demand(1))];
    policies.extend([plan.step, plan.step * 100].into_iter().flat_map(stepped_policies));
    let mut rows: Vec<Row> = Vec::new();
    for (name, policy) in policies {
        let mut rates: Vec<f64> = Vec::new();
        for _ in 0..plan.repeats {
            let sequence = open(Arc::clone(&line), "ids", policy).await?;
            let trail = Trail::new(&subject.checker, sequence.key());
            rates.push(tokio::spawn(draw(sequence, trail, plan.duration / 2)).await??.rate());
        }
        let per_second = Spread::of(rates);
        rows.push(Row { policy: name, per_second, ratio_to_memory: None, ratio_to_atomic: None });
    }

    let mut rates: Vec<[f64; 3]> = Vec::new();
    for _ in 0..plan.repeats {
        let real = open(Arc::clone(&line), "ids", Policy::adaptive()).await?;
        let memory = open(MemoryStore::new(), "ids", Policy::adaptive()).await?;
        let mut totals = <[Work; 3]>::default();
        let time = plan.duration / TURNS;
        // The baselines pay for the same check, with a checker whose verdict is never read.
        let baseline_trail = || Trail::new(&Arc::default(), real.key());
        for _ in 0..TURNS {
            let trail = Trail::new(&subject.checker, real.key());
            totals[0].add(tokio::spawn(draw(real.clone(), trail, time)).await??);
            totals[1].add(tokio::spawn(draw(memory.clone(), baseline_trail(), time)).await??);
            totals[2].add(tokio::spawn(add_atomically(baseline_trail(), time / 2)).await??);
        }
        rates.push(totals.map(|work| work.rate()));
    }
    rows.push(Row {
        policy: "adaptive".to_owned(),
        per_second: Spread::of(rates.iter().map(|[real, ..]| *real)),
        ratio_to_memory: Spread::of(rates.iter().map(|[real, memory, _]| real / memory)),
        ratio_to_atomic: Spread::of(rates.iter().map(|[real, _, atomic]| real / atomic)),
    });
    Ok(rows)
}

async fn draw(sequence: Sequence, mut trail: Trail, time: Duration) -> Result<Work> {
    let mut pace = Pace::new(time);
    while let Some(count) = pace.next_batch() {
        for _ in 0..count {
            trail.push(sequence.next_id().await?);
        }
    }
    Ok(pace.done)
}

async fn add_atomically(mut trail: Trail, time: Duration) -> Result<Work> {
    let counter = Box::new(AtomicI64::new(1));
    let mut pace = Pace::new(time);
    let counter = black_box(&*counter);
    while let Some(count) = pace.next_batch() {
        for _ in 0..count {
            trail.push(counter.fetch_add(1, Relaxed));
        }
    }
    Ok(pace.done)
}

/// Sizes batches so that the clock, which costs ten IDs, is seldom read at any rate.
struct Pace {
    started: Instant,
    time: Duration,
    done: Work,
}

impl Pace {
    fn new(time: Duration) -> Self {
        Self { started: Instant::now(), time, done: Work::default() }
    }

    fn next_batch(&mut self) -> Option<u64> {
        self.done.time = self.started.elapsed();
        let count = (self.done.time < self.time).then_some(self.done.ids / 16 + 1)?;
        self.done.ids += count;
        Some(count)
    }
}

impl Work {
    fn add(&mut self, other: Self) {
        self.ids += other.ids;
        self.time += other.time;
    }

    fn rate(&self) -> f64 {
        self.ids as f64 / self.time.as_secs_f64()
    }
}
