//! Real processes on a real PostgreSQL, whose clocks the test drives.

use std::{
    alloc::System,
    collections::HashSet,
    env,
    io::{BufRead, BufReader, Write, stdin},
    process::{Command, Stdio},
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::SeqCst},
        mpsc,
    },
    thread,
    time::{Duration, UNIX_EPOCH},
};

use futures_util::{StreamExt, stream};
use leaf_numbers::{Numbers, Restart, Series, blocking};
use leaf_postgres::{Allocator, PostgresStore};
use leaf_testkit::{
    eventually, fresh_name,
    servers::{Database, shared_url},
    with_options,
};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;
static SECONDS: AtomicU64 = AtomicU64::new(0);
static LAST_PASS: Mutex<Pass> = Mutex::new(Pass { number: 0, keys: 0, heap_bytes: 0 });

const TENANTS: usize = 5000;
const DAY: u64 = 86_400;
/// 28 December 2026 in Shanghai, so that the year ends too.
const MIDNIGHT: u64 = 1_798_387_200;

/// What was left when every tenant had ordered once more.
#[derive(Clone, Copy)]
struct Pass {
    number: u64,
    keys: usize,
    heap_bytes: usize,
}

fn series() -> Series {
    let series = Series::builder("orders", "ORD-{date:%Y%m%d}-{n:6}").restart(Restart::Day);
    let clock = || UNIX_EPOCH + Duration::from_secs(SECONDS.load(SeqCst));
    series.time_zone("Asia/Shanghai").clock(clock).build().unwrap()
}

async fn keep_ordering(allocator: Allocator, numbers: Numbers) {
    for number in 1.. {
        let order = |tenant| {
            let numbers = numbers.clone();
            async move {
                format!("{tenant} {}\n", numbers.next_for(&format!("t{tenant}")).await.unwrap())
            }
        };
        print!(
            "{}",
            stream::iter(0..TENANTS).map(order).buffer_unordered(500).collect::<String>().await
        );
        let keys = allocator.stats().len();
        // The pause only paces the load.
        tokio::time::sleep(Duration::from_millis(400)).await;
        let heap = HEAP.stats();
        let heap_bytes = heap.bytes_allocated - heap.bytes_deallocated;
        *LAST_PASS.lock().unwrap() = Pass { number, keys, heap_bytes };
    }
}

/// For each line `SECONDS KEYS`, sets the clock, and answers once every tenant has ordered since
/// and that many keys are open.
fn shop(url: &str) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let allocator = Allocator::new(runtime.block_on(PostgresStore::connect(url)).unwrap());
    SECONDS.store(MIDNIGHT, SeqCst);
    let numbers = runtime.block_on(Numbers::open_or_create(&allocator, &series())).unwrap();
    let load = runtime.spawn(keep_ordering(allocator, numbers));
    for line in stdin().lines().map(Result::unwrap) {
        let (seconds, keys) = line.split_once(' ').unwrap();
        SECONDS.store(seconds.parse().unwrap(), SeqCst);
        let before = LAST_PASS.lock().unwrap().number;
        let pass = runtime.block_on(eventually(&line, async || {
            assert!(!load.is_finished(), "a call failed");
            let pass = *LAST_PASS.lock().unwrap();
            (pass.number > before + 1 && pass.keys.to_string() == keys).then_some(pass)
        }));
        println!("heap {}", pass.heap_bytes);
    }
    std::process::exit(0);
}

fn three_processes_cross_a_week_of_midnights(url: &str) {
    let seen = Mutex::new(HashSet::new());
    thread::scope(|scope| {
        let mut shops = [(); 3].map(|()| {
            let mut command = Command::new(env::current_exe().unwrap());
            command.env("SHOP_URL", url).stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut child = command.spawn().unwrap();
            let (report, heaps) = mpsc::channel();
            let seen = &seen;
            let input = child.stdin.take().unwrap();
            let output = child.stdout.take().unwrap();
            scope.spawn(move || {
                for line in BufReader::new(output).lines().map(Result::unwrap) {
                    match line.strip_prefix("heap ") {
                        Some(bytes) => report.send(bytes.parse::<u64>().unwrap()).unwrap(),
                        None => {
                            assert!(seen.lock().unwrap().insert(line.clone()), "{line} came twice")
                        }
                    }
                }
                assert!(child.wait().unwrap().success());
            });
            (input, heaps)
        });
        let mut at = |seconds: u64, keys: usize| -> u64 {
            for (input, _) in &mut shops {
                writeln!(input, "{seconds} {keys}").unwrap();
            }
            shops.iter().map(|(_, heaps)| heaps.recv().expect("a process failed")).sum()
        };
        at(MIDNIGHT, TENANTS);
        let mut first_heap = 0;
        for day in 1..=7 {
            // Tomorrow's keys are open before any call needs them.
            at(MIDNIGHT + day * DAY - 30, 2 * TENANTS);
            let mut heap_after_a_pass = || at(MIDNIGHT + day * DAY + 90, TENANTS);
            let mut heap = heap_after_a_pass();
            // A key is closed a moment before it is freed, so the heap is read again: on the first
            // day until it stops falling, and on the last until it is back near that level.
            if day == 1 {
                while let lower = heap_after_a_pass()
                    && lower < heap
                {
                    heap = lower;
                }
                first_heap = heap;
            } else if day == 7 {
                let mut passes = 0;
                while heap >= first_heap + first_heap / 10 {
                    assert!(passes < 20, "the heap grew from {first_heap} to {heap} bytes");
                    passes += 1;
                    heap = heap_after_a_pass();
                }
            }
            println!("bytes after midnight {day}: {heap}");
        }
    });
    let count = seen.into_inner().unwrap().len();
    println!("{count} numbers");
    assert!(count > 3 * 15 * TENANTS);
}

fn a_forked_child_repeats_no_number(url: String) {
    SECONDS.store(MIDNIGHT - DAY, SeqCst);
    let allocator =
        leaf_core::blocking::Allocator::connect(move || PostgresStore::connect(url)).unwrap();
    let numbers = blocking::Numbers::open(&allocator, &series()).unwrap();
    assert_eq!(numbers.next().unwrap(), "ORD-20261227-000001");
    match fork::fork().unwrap() {
        fork::Fork::Child => {
            std::process::exit((*numbers.next().unwrap() < *"ORD-20261227-000011").into())
        }
        fork::Fork::Parent(child) => assert_eq!(fork::waitpid(child).unwrap(), 0),
    }
    assert_eq!(numbers.next().unwrap(), "ORD-20261227-000002");
}

fn main() {
    if let Ok(url) = env::var("SHOP_URL") {
        return shop(&url);
    }
    // As the usual harness does, this runs only if no filter rules it out.
    if env::args().skip(1).any(|word| !word.starts_with('-') && !"processes".contains(&word)) {
        return;
    }
    let url =
        with_options(&shared_url(Database::Postgres), &format!("leaf_table={}", fresh_name()));
    three_processes_cross_a_week_of_midnights(&url);
    a_forked_child_repeats_no_number(url);
}
