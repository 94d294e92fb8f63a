//! Memory and allocations. One test, because the counting allocator sees every thread.

use std::{alloc::System, time::Duration};

use leaf_core::{Allocator, MemoryStore, NewKey, Policy, backend::SegmentStore};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const KEYS: usize = 100_000;
const DAILY_KEYS: usize = 5000;

fn kept_bytes(region: &Region<'_, System>) -> isize {
    let change = region.change();
    change.bytes_allocated as isize - change.bytes_deallocated as isize
}

#[tokio::test]
async fn keys_are_small_and_ids_allocate_nothing() {
    let store = MemoryStore::new();
    for n in 0..KEYS {
        store.create(&format!("key-{n}").parse().unwrap(), &NewKey::default()).await.unwrap();
    }
    let allocator = Allocator::new(store.clone());

    let region = Region::new(HEAP);
    for n in 0..KEYS {
        assert!(allocator.sequence(format!("unknown-{n}")).await.is_err());
    }
    tokio::task::yield_now().await;
    assert!(kept_bytes(&region) < 4096, "unknown names kept {} bytes", kept_bytes(&region));

    let region = Region::new(HEAP);
    for n in 0..KEYS {
        let sequence = allocator.sequence(format!("key-{n}")).await.unwrap();
        sequence.next_ids(500).await.unwrap();
    }
    tokio::task::yield_now().await;
    let per_key = kept_bytes(&region) / KEYS as isize;
    println!("{per_key} bytes a key");
    assert!(per_key <= 1024);
    // With metrics, one task reports on all keys.
    let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
    assert_eq!(tasks, usize::from(cfg!(feature = "metrics")));

    // As with daily counters, each set of keys opens before the last one closes. With metrics, a
    // closed key is freed by the next report, which the paused clock reaches at once.
    tokio::time::pause();
    drop(allocator);
    tokio::time::sleep(Duration::from_secs(60)).await;
    let allocator = Allocator::new(store.clone());
    let region = Region::new(HEAP);
    let keys_of =
        |day: usize| (0..DAILY_KEYS).map(move |n| format!("key-{}", (day * DAILY_KEYS + n) % KEYS));
    let mut kept = Vec::with_capacity(60);
    for day in 1..=60 {
        for key in keys_of(day) {
            allocator.sequence(key).await.unwrap();
        }
        for key in keys_of(day - 1) {
            allocator.close(key);
        }
        // Reports come at whole seconds, and this ends between two of them.
        tokio::time::sleep(Duration::from_millis(if day == 1 { 1500 } else { 2000 })).await;
        kept.push(kept_bytes(&region));
    }
    assert!(kept[2..].iter().all(|bytes| *bytes < kept[1] + 4096), "{kept:?}");
    drop(allocator);

    let allocator = Allocator::builder(store).policy(Policy::fixed(10_000_000)).build().unwrap();
    let mut local = allocator.sequence("key-0").await.unwrap().local();
    // The clock then stands still, so no report allocates during the loop.
    tokio::time::sleep(Duration::from_millis(1500)).await;
    let region = Region::new(HEAP);
    for _ in 0..100_000 {
        let sequence = allocator.sequence("key-0").await.unwrap();
        sequence.next_id().await.unwrap();
        sequence.blocking_next_id().unwrap();
        sequence.try_next_id().unwrap();
        local.next_id().await.unwrap();
    }
    assert_eq!(region.change().allocations, 0);
}
