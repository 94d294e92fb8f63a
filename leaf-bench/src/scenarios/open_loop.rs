//! Starts calls on schedule whether or not earlier ones have ended, from one spinning thread.
//! Tokio's timer is a hundred times too coarse for that.

use std::{
    collections::VecDeque,
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use futures_util::future::BoxFuture;
use leaf_core::{Result, Sequence};

use crate::{checker::Trail, figures::Latencies, plan::RATE};

pub const WARM_UP: Duration = Duration::from_secs(1);
pub const TIMELINE_POINTS: u32 = 300;

type Call = BoxFuture<'static, Result<i64>>;

/// One stream of calls. Without a sequence they do nothing, which gives the noise floor.
pub struct Lane {
    source: Option<(Sequence, Trail)>,
    /// Calls that wait, with their intended starts. The allocator answers them in this order.
    pending: VecDeque<(Duration, Call)>,
    /// After the warm-up, one for each repeat.
    pub windows: Vec<Latencies>,
    /// The worst latency in each slice of the whole run.
    pub timeline: Vec<Duration>,
    pub waits_in_warm_up: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Schedule {
    pub window: Duration,
    pub windows: u32,
}

impl Schedule {
    pub fn length(self) -> Duration {
        WARM_UP + self.window * self.windows
    }

    /// Blocks its thread, which must be inside a runtime.
    pub fn drive(self, lanes: &mut [Lane]) -> Result<()> {
        let started = Instant::now();
        let length = self.length();
        // The lanes' starts are spread out, so that none pays for another's call.
        let gap = Duration::from_secs(1) / RATE / lanes.len() as u32;
        let mut due = Duration::ZERO;
        let mut turn = 0usize;
        while due < length || lanes.iter().any(|lane| !lane.pending.is_empty()) {
            if due < length && due <= started.elapsed() {
                lanes[turn].start_call(due, started, self)?;
                due += gap;
                turn = (turn + 1) % lanes.len();
            }
            for lane in &mut *lanes {
                lane.finish_one_call(started, self)?;
            }
        }
        Ok(())
    }
}

impl Lane {
    pub fn new(source: Option<(Sequence, Trail)>, schedule: Schedule) -> Self {
        Self {
            source,
            pending: VecDeque::new(),
            windows: vec![Latencies::default(); schedule.windows as usize],
            timeline: vec![Duration::ZERO; TIMELINE_POINTS as usize],
            waits_in_warm_up: None,
        }
    }

    /// The calls that found the buffer empty.
    pub fn waits(&self) -> u64 {
        self.source.as_ref().map_or(0, |(sequence, _)| sequence.stats().waits())
    }

    fn start_call(&mut self, due: Duration, started: Instant, schedule: Schedule) -> Result<()> {
        if due >= WARM_UP && self.waits_in_warm_up.is_none() {
            self.waits_in_warm_up = Some(self.waits());
        }
        if let Some((sequence, trail)) = &mut self.source {
            let sequence = sequence.clone();
            let mut call: Call = Box::pin(async move { sequence.next_id().await });
            let Some(id) = poll(&mut call) else {
                self.pending.push_back((due, call));
                return Ok(());
            };
            trail.push(id?);
        }
        self.record(due, started, schedule);
        Ok(())
    }

    fn finish_one_call(&mut self, started: Instant, schedule: Schedule) -> Result<()> {
        let (Some((due, call)), Some((_, trail))) = (self.pending.front_mut(), &mut self.source)
        else {
            return Ok(());
        };
        let due = *due;
        if let Some(id) = poll(call) {
            trail.push(id?);
            self.pending.pop_front();
            self.record(due, started, schedule);
        }
        Ok(())
    }

    fn record(&mut self, due: Duration, started: Instant, schedule: Schedule) {
        let latency = started.elapsed().saturating_sub(due);
        let point = due.as_nanos() * u128::from(TIMELINE_POINTS) / schedule.length().as_nanos();
        let worst = &mut self.timeline[point as usize];
        *worst = latency.max(*worst);
        if let Some(measured) = due.checked_sub(WARM_UP) {
            self.windows[(measured.as_nanos() / schedule.window.as_nanos()) as usize]
                .record(latency);
        }
    }
}

fn poll(call: &mut Call) -> Option<Result<i64>> {
    match call.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => Some(result),
        Poll::Pending => None,
    }
}
