use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use leaf_core::{
    Error, MAX_BATCH, Result,
    backend::{Change, PageRequest, SegmentStore},
};

const CANDIDATES: usize = 16;

/// Finds out whether a store takes writes, which one with a full disk does not, though it answers.
/// It writes one key's step back as it is, so it uses no ID, and needs a key to do so.
///
/// ```
/// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
/// leaf_driver::try_writing(&leaf_core::MemoryStore::new()).await
/// # }
/// ```
///
/// # Errors
/// The store's, if it is away or cannot write. A user who may not list or write is no error.
pub async fn try_writing(store: &dyn SegmentStore) -> Result<()> {
    // Another key each time, so that one locked row cannot fail every try.
    static TRIES: AtomicUsize = AtomicUsize::new(0);
    let write = async {
        let page = store.list(&PageRequest::default().with_limit(CANDIDATES)).await?;
        let mut counters = page.counters().iter().cycle();
        let Some(counter) = counters.nth(TRIES.fetch_add(1, Relaxed) % CANDIDATES) else {
            return Ok(());
        };
        let step = counter.step().filter(|step| (1..=MAX_BATCH.cast_signed()).contains(step));
        let change = step.into_iter().fold(Change::default(), Change::with_step);
        store.update(counter.key(), &change).await.map(drop)
    };
    write.await.or_else(
        |error: Error| if error.is_retryable() && !error.is_busy() { Err(error) } else { Ok(()) },
    )
}
