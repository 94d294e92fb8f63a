//! What keys cost in memory on every backend, while they are open and when idle ones are closed.
//!
//! `cargo bench -p leaf-bench --bench keys -- postgres redis` measures only those.

use std::{alloc::System, ops::Range, sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use leaf_core::{Allocator, NewKey, Result};
use leaf_testkit::servers::{Database, Server};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const CALLERS: usize = 1000;
const KEPT_OPEN: usize = 100_000;
const PASSING: usize = 1_000_000;
const IDLE_TIME: Duration = Duration::from_secs(1);

/// Creates each key, and takes one ID from it.
async fn use_once(allocator: &Allocator, numbers: Range<usize>) -> Result<()> {
    let one = async |number: usize| {
        let name = format!("tenant-{number}");
        allocator.sequence_or_create(name, NewKey::default()).await?.next_id().await.map(drop)
    };
    stream::iter(numbers).map(one).buffer_unordered(CALLERS).try_collect().await
}

fn bytes_held(heap: &Region<'_, System>) -> f64 {
    let change = heap.change();
    change.bytes_allocated as f64 - change.bytes_deallocated as f64
}

/// Waits until every key is closed, and then until the heap stops falling.
async fn bytes_at_rest(allocator: &Allocator, heap: &Region<'_, System>) -> f64 {
    let mut before = f64::INFINITY;
    loop {
        tokio::time::sleep(IDLE_TIME).await;
        let bytes = bytes_held(heap);
        if bytes >= before && allocator.stats().is_empty() {
            return bytes;
        }
        before = bytes;
    }
}

async fn measure(database: Database) -> anyhow::Result<()> {
    let server = Server::start(database)?;
    let store = leaf_any::connect(server.url()).await?;
    let closing = Allocator::builder(Arc::clone(&store)).close_idle_after(IDLE_TIME).build()?;
    let heap = Region::new(HEAP);
    print!("{:<9} MB after each tenth of {PASSING} keys:", database.name());
    for start in (0..PASSING).step_by(PASSING / 10) {
        use_once(&closing, start..start + PASSING / 10).await?;
        print!(" {:.0}", bytes_held(&heap) / 1e6);
    }
    print!("; at rest {:.1}", bytes_at_rest(&closing, &heap).await / 1e6);

    let keeping = Allocator::new(store);
    let heap = Region::new(HEAP);
    use_once(&keeping, 0..KEPT_OPEN).await?;
    println!("; an open key takes {:.0} bytes", bytes_held(&heap) / KEPT_OPEN as f64);
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    use Database::{Etcd, Mongo, MySql, Postgres, Redis, Sqlite};
    let all: [Database; 6] = [Sqlite, MySql, Postgres, Mongo, Redis, Etcd];
    let names: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if let Some(name) =
        names.iter().find(|name| all.iter().all(|database| database.name() != *name))
    {
        anyhow::bail!("{name:?} is not one of {:?}", all.map(Database::name));
    }
    for database in all {
        if names.is_empty() || names.iter().any(|name| name == database.name()) {
            measure(database).await?;
        }
    }
    Ok(())
}
