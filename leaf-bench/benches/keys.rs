//! How time and memory grow with ten times the keys, on every backend.

use std::{alloc::System, sync::Arc, time::Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use leaf_core::{Allocator, MemoryStore, NewKey, backend::SegmentStore};
use leaf_testkit::{
    fresh_name,
    servers::{Database, Server},
    with_options,
};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const AT_ONCE: usize = 4;

/// The seconds and the bytes that it takes to create, open and draw from `count` keys.
async fn cost(store: Arc<dyn SegmentStore>, count: usize) -> anyhow::Result<[f64; 2]> {
    let open = async |allocator: &Allocator, count: usize| {
        let one = |_| async {
            allocator.sequence_or_create(fresh_name(), NewKey::default()).await?.next_id().await
        };
        stream::iter(0..count).map(one).buffer_unordered(AT_ONCE).try_collect::<Vec<i64>>().await
    };
    // Connections and the table are made before the clock starts.
    open(&Allocator::new(Arc::clone(&store)), 50).await?;
    let (allocator, heap, started) = (Allocator::new(store), Region::new(HEAP), Instant::now());
    open(&allocator, count).await?;
    let (seconds, heap) = (started.elapsed().as_secs_f64(), heap.change());
    Ok([seconds, heap.bytes_allocated as f64 - heap.bytes_deallocated as f64])
}

fn print(name: &str, count: usize, [time, bytes]: [f64; 2], [more_time, more_bytes]: [f64; 2]) {
    println!(
        "{name:<9} {count:>6} keys {more_time:>6.2} s {:>5.0} bytes a key; \
         of a tenth as many: time {:>4.1}x, memory {:>4.1}x",
        more_bytes / count as f64,
        more_time / time,
        more_bytes / bytes
    );
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    use Database::{Etcd, Mongo, MySql, Postgres, Redis, Sqlite};
    let memory = || Arc::new(MemoryStore::new());
    print("memory", 100_000, cost(memory(), 10_000).await?, cost(memory(), 100_000).await?);
    for database in [Sqlite, MySql, Postgres, Mongo, Redis, Etcd] {
        let server = Server::start(database)?;
        let empty = || {
            leaf_any::connect(with_options(server.url(), &format!("leaf_table={}", fresh_name())))
        };
        let (few, many) = (cost(empty().await?, 1000).await?, cost(empty().await?, 10_000).await?);
        print(database.name(), 10_000, few, many);
    }
    Ok(())
}
