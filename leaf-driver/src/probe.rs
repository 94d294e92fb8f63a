use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use leaf_core::{
    ErrorKind, Result,
    backend::{Change, PageRequest, SegmentStore},
};

const CANDIDATES: usize = 16;

/// Finds out whether a store takes writes, which one with a full disk does not, though it answers.
/// It updates one key with the empty [`Change`], so it uses no ID and undoes nobody's change. A
/// store with no keys passes.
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
    match write_one_key(store).await {
        Err(error) if error.blames_the_store() && error.kind() != ErrorKind::Denied => Err(error),
        _ => Ok(()),
    }
}

async fn write_one_key(store: &dyn SegmentStore) -> Result<()> {
    // Each try takes another key, so that one locked row cannot fail them all.
    static TRIES: AtomicUsize = AtomicUsize::new(0);
    let page = store.list(&PageRequest::default().with_limit(CANDIDATES)).await?;
    let index = TRIES.fetch_add(1, Relaxed) % CANDIDATES;
    if let Some(counter) = page.counters().iter().cycle().nth(index) {
        store.update(counter.key(), &Change::default()).await?;
    }
    Ok(())
}
