//! Single IDs at a fixed rate, with latency counted from each call's intended start.

use std::{sync::Arc, time::Duration};

use serde::Serialize;

use super::{
    open_loop::{Lane, Schedule, TIMELINE_POINTS},
    subject::{Subject, open},
};
use crate::{
    checker::Trail,
    figures::{Latencies, Spread},
};

pub const NOISE_FLOOR: &str = "noise floor";
const DELAYS_MS: [u64; 3] = [0, 2, 20];

#[derive(Debug, Serialize)]
pub struct Row {
    pub added_delay_ms: u64,
    pub policy: String,
    pub calls: u64,
    pub waited: u64,
    pub waited_in_first_second: u64,
    pub p50_seconds: f64,
    pub p99_seconds: f64,
    pub p99_9_seconds: f64,
    pub p99_99_seconds: f64,
    /// The other percentiles pool the repeats.
    pub p99_9_seconds_by_repeat: Option<Spread>,
    #[serde(skip)]
    pub latencies: Latencies,
    /// Seconds since the start, and the worst latency then.
    #[serde(skip)]
    pub timeline: Vec<(f64, f64)>,
}

pub async fn run(subject: &Subject<'_>) -> anyhow::Result<Vec<Row>> {
    let schedule = Schedule { window: subject.plan.duration * 3, windows: subject.plan.repeats };
    let mut rows: Vec<Row> = Vec::new();
    for delay_ms in DELAYS_MS {
        let line = match delay_ms {
            0 => Arc::new(subject.direct().await?),
            _ => subject.indirect(Duration::from_millis(delay_ms)).await?,
        };
        let mut names = Vec::<String>::new();
        let mut lanes = Vec::<Lane>::new();
        for (index, (name, policy)) in subject.plan.policies().into_iter().enumerate() {
            let sequence = open(Arc::clone(&line), &format!("tail_{index}"), policy).await?;
            let trail = Trail::new(&subject.checker, sequence.key());
            lanes.push(Lane::new(Some((sequence, trail)), schedule));
            names.push(name);
        }
        lanes.push(Lane::new(None, schedule));
        names.push(NOISE_FLOOR.to_owned());
        let drive = move || schedule.drive(&mut lanes).map(|()| lanes);
        let lanes = tokio::task::spawn_blocking(drive).await??;
        let named = names.into_iter().zip(lanes);
        rows.extend(named.map(|(name, lane)| row(delay_ms, name, &lane, schedule)));
    }
    Ok(rows)
}

fn row(added_delay_ms: u64, policy: String, lane: &Lane, schedule: Schedule) -> Row {
    let mut latencies = Latencies::default();
    for window in &lane.windows {
        latencies.add(window);
    }
    let slice = schedule.length().as_secs_f64() / f64::from(TIMELINE_POINTS);
    let points = (0u32..).zip(&lane.timeline);
    let early = lane.waits_in_warm_up.unwrap_or_default();
    Row {
        added_delay_ms,
        policy,
        calls: latencies.count(),
        waited: lane.waits() - early,
        waited_in_first_second: early,
        p50_seconds: latencies.seconds_at(50.0),
        p99_seconds: latencies.seconds_at(99.0),
        p99_9_seconds: latencies.seconds_at(99.9),
        p99_99_seconds: latencies.seconds_at(99.99),
        p99_9_seconds_by_repeat: Spread::of(
            lane.windows.iter().map(|window| window.seconds_at(99.9)),
        ),
        timeline: points.map(|(at, worst)| (f64::from(at) * slice, worst.as_secs_f64())).collect(),
        latencies,
    }
}
