//! Summaries of samples, and how they are written.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

/// The middle and the ends of repeated measurements.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

impl Spread {
    pub fn of(samples: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut sorted: Vec<f64> = samples.into_iter().collect();
        sorted.sort_by(f64::total_cmp);
        let min = *sorted.first()?;
        let max = *sorted.last()?;
        let count = sorted.len();
        Some(Self { median: (sorted[(count - 1) / 2] + sorted[count / 2]) / 2.0, min, max })
    }

    pub fn over(self, divisor: f64) -> Self {
        Self { median: self.median / divisor, min: self.min / divisor, max: self.max / divisor }
    }
}

pub(crate) fn spread(spread: Option<Spread>, unit: fn(f64) -> String) -> String {
    match spread.map(|s| [s.median, s.min, s.max].map(unit)) {
        Some([median, min, max]) if min == max => median,
        Some([median, min, max]) => format!("{median} ({min}–{max})"),
        None => "-".to_owned(),
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Latencies(Histogram<u64>);

impl Default for Latencies {
    fn default() -> Self {
        const MINUTE_NS: u64 = 60_000_000_000;
        // Bounded, so that recording never allocates.
        Self(Histogram::new_with_max(MINUTE_NS, 2).expect("the bounds are valid"))
    }
}

impl Latencies {
    pub fn record(&mut self, latency: Duration) {
        self.0.saturating_record(latency.as_nanos() as u64);
    }

    pub fn add(&mut self, other: &Self) {
        self.0 += &other.0;
    }

    pub fn count(&self) -> u64 {
        self.0.len()
    }

    pub fn seconds_at(&self, percentile: f64) -> f64 {
        self.0.value_at_percentile(percentile) as f64 / 1e9
    }
}

pub(crate) fn count(value: f64) -> String {
    match value {
        1e9.. => three_digits(value / 1e9) + "G",
        1e6.. => three_digits(value / 1e6) + "M",
        1e4.. => three_digits(value / 1e3) + "k",
        _ => format!("{value:.0}"),
    }
}

pub(crate) fn time(seconds: f64) -> String {
    match seconds {
        1.0.. => three_digits(seconds) + " s",
        1e-3.. => three_digits(seconds * 1e3) + " ms",
        1e-6.. => three_digits(seconds * 1e6) + " µs",
        _ => format!("{:.0} ns", seconds * 1e9),
    }
}

pub(crate) fn ratio(value: f64) -> String {
    format!("{value:.2}×")
}

fn three_digits(value: f64) -> String {
    let decimals: usize = [100.0, 10.0].into_iter().filter(|bound| value < *bound).count();
    let text = format!("{value:.decimals$}");
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
}

#[test]
fn figures_are_summarised_and_rounded() {
    assert_eq!(spread(Spread::of([3e6, 1e6, 25e3, 2e6]), count), "1.5M (25k–3M)");
    assert_eq!(spread(Spread::of([100.0, 100.2]), count), "100");
    assert_eq!(spread(Spread::of([]), count), "-");
    assert_eq!([20.0, 0.012_34, 1e-4, 5e-8].map(time), ["20 s", "12.3 ms", "100 µs", "50 ns"]);
}
