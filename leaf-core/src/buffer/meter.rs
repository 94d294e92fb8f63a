use std::time::Duration;

use tokio::time::Instant;

use super::sync::now;

/// Measures the rate of issue from samples taken at reservations, so the hot path needs no clock.
pub(super) struct Meter {
    older: Sample,
    newer: Sample,
}

#[derive(Clone, Copy)]
struct Sample {
    at: Instant,
    issued: u64,
}

impl Sample {
    fn rate_until_now(self, issued: u64) -> f64 {
        match issued.saturating_sub(self.issued) {
            0 => 0.0,
            ids => ids as f64 / (now() - self.at).as_secs_f64(),
        }
    }
}

impl Meter {
    pub fn new() -> Self {
        let start = Sample { at: now(), issued: 0 };
        Self { older: start, newer: start }
    }

    /// Takes a sample and gives the IDs a second since the last, which follows a change at once.
    pub fn lap(&mut self, issued: u64) -> f64 {
        self.older = std::mem::replace(&mut self.newer, Sample { at: now(), issued });
        self.rate(issued)
    }

    /// IDs a second, over a window that is never shorter than the last lap.
    pub fn rate(&self, issued: u64) -> f64 {
        self.older.rate_until_now(issued)
    }
}

/// Spaces out the yields that let a refill run beside a task that never awaits anything else.
pub(super) struct Pacer {
    last_yield: Instant,
    stride: u64,
}

impl Pacer {
    /// Short beside a round trip, long beside the cost of a yield.
    const INTERVAL: Duration = Duration::from_micros(100);
    /// Yield at least this often before the segment runs out.
    const YIELDS_PER_SEGMENT: u64 = 16;

    pub fn new() -> Self {
        Self { last_yield: now(), stride: 1 }
    }

    /// How many of the `left` IDs may be drawn before the next yield.
    pub fn stride(&mut self, left: u64) -> u64 {
        let before = std::mem::replace(&mut self.last_yield, now());
        let is_too_soon = self.last_yield - before < Self::INTERVAL;
        let wanted = if is_too_soon { self.stride * 2 } else { self.stride / 2 };
        self.stride = wanted.min(left / Self::YIELDS_PER_SEGMENT).max(1);
        self.stride
    }
}
