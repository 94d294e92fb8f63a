//! The cost of one ID through the public API, with refills happening, beside a bare atomic add.
//!
//! After criterion's own output it prints each way's median throughput as a ratio to its baseline.

use std::{
    cell::RefCell,
    collections::HashMap,
    hint::black_box,
    sync::{
        Barrier,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use leaf_core::{Allocator, MemoryStore, NewKey, Sequence, blocking};
use tokio::runtime::{Builder, Runtime};

/// A cache line of its own, as the allocator's cursor has.
#[repr(align(64))]
struct Bare(AtomicU64);

struct Subject {
    runtime: Runtime,
    sequence: Sequence,
    blocking: blocking::Sequence,
    bare: Bare,
}

type Way = fn(&Subject, u64);

/// Each with the earlier way that it is held against.
const WAYS: [(&str, Way, &str); 8] = [
    ("fetch_add", fetch_add, "fetch_add"),
    ("try_next_id", try_next_id, "fetch_add"),
    ("next_id", next_id, "fetch_add"),
    ("plain_counter", plain_counter, "fetch_add"),
    ("local_try", local_try, "plain_counter"),
    ("local_next_id", local_next_id, "local_try"),
    ("blocking", blocking_next_id, "fetch_add"),
    ("blocking_local", blocking_local, "local_try"),
];

fn fetch_add(subject: &Subject, count: u64) {
    for _ in 0..count {
        black_box(subject.bare.0.fetch_add(1, Relaxed));
    }
}

fn try_next_id(subject: &Subject, count: u64) {
    for _ in 0..count {
        black_box(subject.sequence.try_next_id().unwrap_or_else(|| subject.after_miss()));
    }
}

fn next_id(subject: &Subject, count: u64) {
    subject.runtime.block_on(async {
        for _ in 0..count {
            black_box(subject.sequence.next_id().await.expect("an ID"));
        }
    });
}

fn local_try(subject: &Subject, count: u64) {
    let mut local = subject.sequence.local();
    for _ in 0..count {
        black_box(local.try_next_id().unwrap_or_else(|| subject.after_miss()));
    }
}

fn local_next_id(subject: &Subject, count: u64) {
    subject.runtime.block_on(async {
        let mut local = subject.sequence.local();
        for _ in 0..count {
            black_box(local.next_id().await.expect("an ID"));
        }
    });
}

fn blocking_next_id(subject: &Subject, count: u64) {
    for _ in 0..count {
        black_box(subject.blocking.next_id().expect("an ID"));
    }
}

fn blocking_local(subject: &Subject, count: u64) {
    let mut local = subject.blocking.local();
    for _ in 0..count {
        black_box(local.next_id().expect("an ID"));
    }
}

/// Counting in a variable, which no way can beat.
fn plain_counter(_: &Subject, count: u64) {
    for number in 0..count {
        black_box(number);
    }
}

impl Subject {
    fn new() -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_time().build();
        let runtime = runtime.expect("a runtime");
        let allocator = Allocator::new(MemoryStore::new());
        let sequence = runtime.block_on(allocator.sequence_or_create("bench", NewKey::default()));
        let blocking = blocking::Allocator::connect(async || Ok(MemoryStore::new()))
            .and_then(|allocator| allocator.sequence_or_create("bench", NewKey::default()));
        let (sequence, blocking) = (sequence.expect("it opens"), blocking.expect("it opens"));
        Self { sequence, blocking, runtime, bare: Bare(AtomicU64::new(0)) }
    }

    /// A miss is not an ID, so its wait counts against the way that missed.
    #[cold]
    fn after_miss(&self) -> i64 {
        self.sequence.blocking_next_id().expect("an ID")
    }

    /// From the first thread's start to the last one's end.
    fn time(&self, way: Way, threads: u64, count: u64) -> Duration {
        let barrier = Barrier::new(threads as usize);
        let run = || {
            barrier.wait();
            let started = Instant::now();
            way(self, count);
            (started, Instant::now())
        };
        thread::scope(|scope| {
            let running: Vec<_> = (0..threads).map(|_| scope.spawn(run)).collect();
            let spans = running.into_iter().map(|thread| thread.join().expect("no panic"));
            let (start, end) = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).expect("a thread");
            end - start
        })
    }
}

fn main() {
    const SAMPLES: usize = 30;
    let mut criterion = Criterion::default().sample_size(SAMPLES).configure_from_args();
    let mut summary = String::new();
    for threads in [1, 2] {
        let mut group = criterion.benchmark_group("hot_path");
        group.throughput(Throughput::Elements(threads)).sampling_mode(SamplingMode::Flat);
        let mut medians: HashMap<&str, f64> = HashMap::new();
        for (name, way, baseline) in WAYS {
            let (subject, rates) = (Subject::new(), RefCell::new(Vec::<f64>::new()));
            group.bench_function(BenchmarkId::new(name, threads), |bencher| {
                bencher.iter_custom(|count| {
                    let elapsed = subject.time(way, threads, count);
                    rates.borrow_mut().push((count * threads) as f64 / elapsed.as_secs_f64());
                    elapsed
                });
            });
            // The earlier ones were warm-up.
            let mut rates: Vec<f64> = rates.into_inner().into_iter().rev().take(SAMPLES).collect();
            rates.sort_by(f64::total_cmp);
            let Some(&rate) = rates.get(rates.len() / 2) else { continue };
            medians.insert(name, rate);
            summary += &format!(
                "{threads} thread(s) {name:<14} {:>7.0} million/s {:>6.2}x {baseline:<13} {:>6} refills\n",
                rate / 1e6,
                rate / medians.get(baseline).unwrap_or(&f64::NAN),
                subject.sequence.stats().reservations() + subject.blocking.stats().reservations()
                    - 2,
            );
        }
        group.finish();
    }
    criterion.final_summary();
    print!("{summary}");
}
