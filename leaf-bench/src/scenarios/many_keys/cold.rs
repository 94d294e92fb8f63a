//! How fast callers open cold keys, beside the bare batch statement, and beside one client that
//! reserves for one key at a time.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use leaf_core::{Allocator, Key, Result};
use serde::Serialize;
use tokio::task::JoinSet;

use super::bare_batches::BareBatches;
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
    /// The most calls that the opens had at the store at once. The bare batches get as many.
    pub connections: usize,
    pub bare_keys_per_second: Option<Spread>,
    pub ratio_to_bare: Option<Spread>,
}

/// The keys a second of one repeat.
struct Rates {
    opens: f64,
    singly: f64,
    bare: Option<f64>,
}

pub async fn run(subject: &Subject<'_>, keys: &[Key], callers: usize) -> anyhow::Result<Row> {
    let line = Arc::new(subject.direct().await?);
    // The first pass is not timed. It makes the store's connections, and shows how many it uses.
    open_all(&line, keys, callers, &subject.checker).await?;
    let connections = line.most_calls_at_once();
    let mut bare_batches = match &subject.contender.bare_batches {
        Some(connector) => Some(BareBatches::warm(connector.as_ref(), connections, keys).await?),
        None => None,
    };
    let mut repeats = Vec::new();
    for _ in 0..subject.plan.repeats {
        // In a task, which is where an allocator reserves.
        let singly = reserve_singly(Arc::clone(&line), keys.to_vec(), subject.plan.duration * 4);
        let singly = tokio::spawn(singly).await??;
        // Before the opens, so that no refill of theirs is still running.
        let bare = match &mut bare_batches {
            Some(batches) => Some(batches.keys_per_second().await?),
            None => None,
        };
        let opens = open_all(&line, keys, callers, &subject.checker).await?;
        repeats.push(Rates { opens, singly, bare });
    }
    let spread = |figure: fn(&Rates) -> Option<f64>| Spread::of(repeats.iter().filter_map(figure));
    Ok(Row {
        callers,
        keys: keys.len(),
        opens_per_second: spread(|rates| Some(rates.opens)),
        single_reservations_per_second: spread(|rates| Some(rates.singly)),
        ratio: spread(|rates| Some(rates.opens / rates.singly)),
        connections,
        bare_keys_per_second: spread(|rates| rates.bare),
        ratio_to_bare: spread(|rates| Some(rates.opens / rates.bare?)),
    })
}

/// Opens the keys in a new allocator, and gives the opens a second.
async fn open_all(
    line: &Arc<Line>,
    keys: &[Key],
    callers: usize,
    checker: &Arc<Checker>,
) -> Result<f64> {
    let allocator = Allocator::new(Arc::clone(line));
    let started = Instant::now();
    let caller = |own: &[Key]| open_each(allocator.clone(), own.to_vec(), Arc::clone(checker));
    let tasks: JoinSet<Result<()>> = keys.chunks(keys.len() / callers).map(caller).collect();
    tasks.join_all().await.into_iter().collect::<Result<()>>()?;
    Ok(keys.len() as f64 / started.elapsed().as_secs_f64())
}

async fn reserve_singly(line: Arc<Line>, keys: Vec<Key>, time: Duration) -> anyhow::Result<f64> {
    let started = Instant::now();
    let mut calls = 0u32;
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
