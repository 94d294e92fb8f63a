use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering::Relaxed},
};

use crate::{Result, Sequence};

/// Pairs each ID with the one before it, so that a receiver can notice a missing message
/// although IDs have gaps. Clones extend the same chain.
///
/// ```
/// # use leaf_core::{Allocator, Chained, MemoryStore, NewKey};
/// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
/// # let allocator = Allocator::new(MemoryStore::new());
/// let events = Chained::new(allocator.sequence_or_create("events", NewKey::default()).await?);
/// assert_eq!(events.next_id().await?, (None, 1));
/// assert_eq!(events.next_id().await?, (Some(1), 2));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Chained {
    sequence: Sequence,
    chain: Chain,
}

/// The last ID that was linked, or 0.
#[derive(Clone, Debug, Default)]
pub(crate) struct Chain(Arc<AtomicI64>);

impl Chain {
    /// `None` if a higher ID was linked first. This one then becomes a gap.
    pub fn link(&self, id: i64) -> Option<(Option<i64>, i64)> {
        let previous = self.0.fetch_max(id, Relaxed);
        (previous < id).then(|| ((previous > 0).then_some(previous), id))
    }
}

impl Chained {
    /// Starts a new chain.
    pub fn new(sequence: Sequence) -> Self {
        Self { sequence, chain: Chain::default() }
    }

    /// Issues `(previous, id)`, where `previous < id`. Cancelling never breaks the chain.
    ///
    /// # Errors
    /// As [`Sequence::next_id`].
    pub async fn next_id(&self) -> Result<(Option<i64>, i64)> {
        loop {
            if let Some(link) = self.chain.link(self.sequence.next_id().await?) {
                return Ok(link);
            }
        }
    }
}
