//! PostgreSQL with a bucket as its witness, 50 ms away, on throwaway servers and default settings.

use std::time::{Duration, Instant};

use futures_util::future::{join_all, try_join_all};
use leaf_core::{Allocator, Key, NewKey, WitnessedStore, backend::StoreQueue};
use leaf_testkit::{
    faults::Proxy,
    servers::{Database, Server},
};

const DELAY: Duration = Duration::from_millis(50);
const KEYS: usize = 3000;
const IDS_PER_MILLISECOND: usize = 100;
const WARM_UP: Duration = Duration::from_secs(2);
const LONG_TIMEOUT: Duration = Duration::from_secs(30);
const STEADY_TIME: Duration = Duration::from_secs(10);

async fn pair(primary: &str, witness: &str) -> leaf_core::Result<WitnessedStore> {
    WitnessedStore::connect(leaf_any::connect(primary), leaf_any::connect(witness)).await
}

async fn draw_steadily(allocator: &Allocator) -> anyhow::Result<()> {
    let sequence = allocator.sequence_or_create("steady", NewKey::default()).await?;
    for (stage, time) in [("warming up", WARM_UP), ("once warm", STEADY_TIME)] {
        let waits_before = sequence.stats().waits();
        let mut ticks = tokio::time::interval(Duration::from_millis(1));
        for _ in 0..time.as_millis() {
            ticks.tick().await;
            for _ in 0..IDS_PER_MILLISECOND {
                sequence.next_id().await?;
            }
        }
        println!("{stage}: {} calls waited in {time:?}", sequence.stats().waits() - waits_before);
    }
    Ok(())
}

async fn open_at_once(allocator: &Allocator, keys: &[Key]) -> anyhow::Result<()> {
    let started = Instant::now();
    let open = |key: &Key| {
        let (allocator, key) = (allocator.clone(), key.clone());
        tokio::spawn(async move { allocator.sequence(key).await?.next_id().await })
    };
    let answers = try_join_all(keys.iter().map(open)).await?;
    let failures = answers.iter().filter(|answer| answer.is_err()).count();
    println!("{KEYS} cold keys at once: {failures} failed, in {:.2?}", started.elapsed());
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let primary = Server::start(Database::Postgres)?;
    let bucket = Server::start(Database::Bucket)?;
    let link = Proxy::start(bucket.url())?;

    let keys = (0..KEYS).map(|number| Key::new(format!("key{number}")));
    let keys: Vec<Key> = keys.collect::<Result<_, _>>()?;
    let queue = StoreQueue::new(pair(primary.url(), link.url()).await?);
    let new = NewKey::default();
    for created in join_all(keys.iter().map(|key| queue.create(key, &new))).await {
        created?;
    }

    link.set_delay(DELAY);
    draw_steadily(&Allocator::new(pair(primary.url(), link.url()).await?)).await?;
    open_at_once(&Allocator::new(pair(primary.url(), link.url()).await?), &keys).await?;

    println!("with a timeout of {LONG_TIMEOUT:?}:");
    let patient = Allocator::builder(pair(primary.url(), link.url()).await?).timeout(LONG_TIMEOUT);
    open_at_once(&patient.build()?, &keys).await
}
