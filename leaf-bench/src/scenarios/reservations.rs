//! Clients that reserve as fast as the store lets them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use leaf_core::Key;
use serde::Serialize;
use tokio::task::JoinSet;

use super::subject::{Subject, key, reserve};
use crate::{
    figures::{Latencies, Spread},
    line::Line,
};

const KEYS_PER_CLIENT: usize = 8;

#[derive(Debug, Serialize)]
pub struct Row {
    pub clients: usize,
    pub keys: usize,
    pub per_second: Option<Spread>,
    pub samples: u64,
    pub p50_seconds: f64,
    pub p99_seconds: f64,
    pub p99_9_seconds: f64,
}

#[derive(Clone)]
struct Client {
    line: Arc<Line>,
    keys: Vec<Key>,
}

pub async fn run(subject: &Subject<'_>) -> anyhow::Result<Vec<Row>> {
    let mut sharing: Vec<Client> = Vec::new();
    let mut apart: Vec<Client> = Vec::new();
    for client in 0..subject.plan.clients.iter().copied().max().unwrap_or_default() {
        let line = Arc::new(subject.direct().await?);
        let mut keys: Vec<Key> = Vec::new();
        for index in 0..KEYS_PER_CLIENT {
            keys.push(key(&line, &format!("client_{client}_{index}")).await?);
        }
        sharing.push(Client { keys: vec![key(&line, "shared").await?], line: Arc::clone(&line) });
        reserve(&line, &keys[0], 1).await?;
        apart.push(Client { line, keys });
    }
    let mut rows: Vec<Row> = Vec::new();
    for &count in &subject.plan.clients {
        rows.push(measure(subject, &sharing[..count], 1).await?);
        rows.push(measure(subject, &apart[..count], count * KEYS_PER_CLIENT).await?);
    }
    Ok(rows)
}

async fn measure(subject: &Subject<'_>, clients: &[Client], keys: usize) -> anyhow::Result<Row> {
    let mut latencies = Latencies::default();
    let mut rates = Vec::<f64>::new();
    for _ in 0..subject.plan.repeats {
        let started = Instant::now();
        let duration = subject.plan.duration;
        let work = |client: &Client| client.clone().work(subject.plan.step, started, duration);
        let before = latencies.count();
        for own in clients.iter().map(work).collect::<JoinSet<_>>().join_all().await {
            latencies.add(&own?);
        }
        rates.push((latencies.count() - before) as f64 / started.elapsed().as_secs_f64());
    }
    Ok(Row {
        clients: clients.len(),
        keys,
        per_second: Spread::of(rates),
        samples: latencies.count(),
        p50_seconds: latencies.seconds_at(50.0),
        p99_seconds: latencies.seconds_at(99.0),
        p99_9_seconds: latencies.seconds_at(99.9),
    })
}

impl Client {
    async fn work(self, size: u64, start: Instant, time: Duration) -> anyhow::Result<Latencies> {
        let mut latencies = Latencies::default();
        for key in self.keys.iter().cycle() {
            let asked = Instant::now();
            reserve(&self.line, key, size).await?;
            latencies.record(asked.elapsed());
            if start.elapsed() >= time {
                break;
            }
            // A store that is always ready must not keep the other clients from running.
            tokio::task::coop::consume_budget().await;
        }
        Ok(latencies)
    }
}
