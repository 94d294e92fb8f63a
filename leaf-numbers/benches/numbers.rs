//! The cost of one number, beside `format!` of the same text and beside the cipher alone.
//!
//! After criterion's own output it prints each way's median throughput as a ratio to its baseline.

use std::{hint::black_box, time::Instant};

use aes::Aes256;
use criterion::{Criterion, SamplingMode};
use fpe::ff1::{FF1, FlexibleNumeralString};
use leaf_core::{Allocator, MemoryStore};
use leaf_numbers::{Numbers, Restart, Secret, Series, SeriesBuilder};
use tokio::runtime::{Builder, Runtime};

const SAMPLES: usize = 30;

/// The median of the calls a second, where `way` makes as many as it is told.
fn rate(criterion: &mut Criterion, name: &str, way: impl Fn(u64)) -> f64 {
    let mut rates: Vec<f64> = Vec::new();
    let mut group = criterion.benchmark_group("numbers");
    group.sampling_mode(SamplingMode::Flat).bench_function(name, |bencher| {
        bencher.iter_custom(|count| {
            let started = Instant::now();
            way(count);
            let elapsed = started.elapsed();
            rates.push(count as f64 / elapsed.as_secs_f64());
            elapsed
        });
    });
    // The earlier ones were warm-up.
    let mut rates = rates.split_off(rates.len().saturating_sub(SAMPLES));
    rates.sort_by(f64::total_cmp);
    rates.get(rates.len() / 2).copied().unwrap_or(f64::NAN)
}

fn issuing(runtime: &Runtime, series: SeriesBuilder) -> impl Fn(u64) {
    let allocator = Allocator::new(MemoryStore::new());
    let series = series.build().expect("a series");
    let numbers = runtime.block_on(Numbers::open_or_create(&allocator, &series)).expect("it opens");
    move |count| {
        runtime.block_on(async {
            for _ in 0..count {
                black_box(numbers.next().await.expect("a number"));
            }
        });
    }
}

fn main() {
    let criterion = &mut Criterion::default().sample_size(SAMPLES).configure_from_args();
    let runtime =
        &Builder::new_multi_thread().worker_threads(1).enable_time().build().expect("a runtime");

    // Ten digits, since six would run out within a second.
    let daily = Series::builder("daily", "ORD-{date:%Y%m%d}-{n:10}").restart(Restart::Day);
    let daily = rate(criterion, "daily", issuing(runtime, daily.time_zone("America/New_York")));
    let formatted = rate(criterion, "format", |count| {
        for counter in 0..count {
            let (year, month, day): (i16, i8, i8) = black_box((2026, 12, 25));
            black_box(format!("ORD-{year:04}{month:02}{day:02}-{counter:010}"));
        }
    });
    let constant = rate(criterion, "format_with_constant_date", |count| {
        for counter in 0..count {
            black_box(format!("ORD-20261225-{counter:010}"));
        }
    });

    let secret = Secret::new("a secret for the benchmark").expect("a secret");
    let opaque = rate(
        criterion,
        "opaque",
        issuing(runtime, Series::builder("opaque", "{opaque:10}").secret(secret)),
    );
    let cipher = FF1::<Aes256>::new(&[7; 32], 10).expect("a cipher");
    let digits = FlexibleNumeralString::from(vec![0, 0, 0, 0, 1, 2, 3, 4, 5, 6]);
    let alone = rate(criterion, "ff1", |count| {
        for _ in 0..count {
            let _ = black_box(cipher.encrypt(b"opaque", black_box(&digits)));
        }
    });

    criterion.final_summary();
    for (name, rate, baseline, its_rate) in [
        ("daily", daily, "format!", formatted),
        ("daily", daily, "format! with a constant date", constant),
        ("opaque", opaque, "FF1 alone", alone),
    ] {
        println!("{name:<6} {:>6.2} million/s {:>5.2}x {baseline}", rate / 1e6, rate / its_rate);
    }
}
