//! How fast callers open cold keys, beside one client that reserves for one key at a time.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use leaf_core::{Allocator, Key, Result};
use serde::Serialize;
use tokio::task::JoinSet;

use crate::{
    checker::Checker,
    figures::Spread,
    line::Line,
    scenarios::subject::{Subject, reserve},
};

#[derive(Debug, Serialize)]
pub struct Row {
    pub callers: usize,
    pub keys: usize,
    pub opens_per_second: Option<Spread>,
    pub single_reservations_per_second: Option<Spread>,
    pub ratio: Option<Spread>,
}

pub async fn run(subject: &Subject<'_>, keys: &[Key], callers: usize) -> anyhow::Result<Row> {
    let line = Arc::new(subject.direct().await?);
    let mut rates: Vec<[f64; 2]> = Vec::new();
    for _ in 0..subject.plan.repeats {
        // In a task, which is where an allocator reserves.
        let singly = reserve_singly(Arc::clone(&line), keys.to_vec(), subject.plan.duration * 4);
        let singly = tokio::spawn(singly).await??;
        let (allocator, started) = (Allocator::new(Arc::clone(&line)), Instant::now());
        let caller =
            |own: &[Key]| open_each(allocator.clone(), own.to_vec(), Arc::clone(&subject.checker));
        let tasks: JoinSet<Result<()>> = keys.chunks(keys.len() / callers).map(caller).collect();
        tasks.join_all().await.into_iter().collect::<Result<()>>()?;
        rates.push([keys.len() as f64 / started.elapsed().as_secs_f64(), singly]);
    }
    Ok(Row {
        callers,
        keys: keys.len(),
        opens_per_second: Spread::of(rates.iter().map(|[opens, _]| *opens)),
        single_reservations_per_second: Spread::of(rates.iter().map(|[_, singly]| *singly)),
        ratio: Spread::of(rates.iter().map(|[opens, singly]| opens / singly)),
    })
}

async fn reserve_singly(line: Arc<Line>, keys: Vec<Key>, time: Duration) -> anyhow::Result<f64> {
    let (started, mut calls) = (Instant::now(), 0u32);
    for key in keys.iter().cycle().take_while(|_| started.elapsed() < time) {
        reserve(&line, key, 1000).await?;
        calls += 1;
    }
    Ok(f64::from(calls) / started.elapsed().as_secs_f64())
}

async fn open_each(allocator: Allocator, keys: Vec<Key>, checker: Arc<Checker>) -> Result<()> {
    for key in keys {
        let id = allocator.sequence(&key).await?.next_id().await?;
        checker.issued(&key, id..id + 1);
    }
    Ok(())
}
