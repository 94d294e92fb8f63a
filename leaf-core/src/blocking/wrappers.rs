use std::time::SystemTime;

use super::Sequence;
use crate::{
    Result, TimeFormat,
    sequence::{Chain, Stamper},
};

/// Pairs each ID with the one before it, as [the async wrapper](crate::Chained) does.
///
/// ```
/// # use leaf_core::{MemoryStore, NewKey, blocking};
/// # let allocator = blocking::Allocator::connect(async || Ok(MemoryStore::new()))?;
/// let events = blocking::Chained::new(allocator.sequence_or_create("events", NewKey::default())?);
/// assert_eq!([events.next_id()?, events.next_id()?], [(None, 1), (Some(1), 2)]);
/// # Ok::<(), leaf_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Chained {
    sequence: Sequence,
    chain: Chain,
}

impl Chained {
    /// Starts a new chain. A fork branches it, so a child should start its own.
    pub fn new(sequence: Sequence) -> Self {
        Self { sequence, chain: Chain::default() }
    }

    /// Issues `(previous, id)`, where `previous < id`.
    ///
    /// # Errors
    /// As [`Sequence::next_id`].
    pub fn next_id(&self) -> Result<(Option<i64>, i64)> {
        loop {
            if let Some(link) = self.chain.link(self.sequence.next_id()?) {
                return Ok(link);
            }
        }
    }
}

/// IDs that sort by time across processes, as [the async wrapper](crate::TimeOrdered) makes them.
///
/// ```
/// # use leaf_core::{MemoryStore, NewKey, TimeFormat, blocking};
/// # let allocator = blocking::Allocator::connect(async || Ok(MemoryStore::new()))?;
/// let (posts, format) = (allocator.sequence_or_create("posts", NewKey::default())?, TimeFormat::default());
/// let (_time, counter) = format.decode(blocking::TimeOrdered::new(posts, format).next_id()?)?;
/// assert_eq!(counter, 1);
/// # Ok::<(), leaf_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TimeOrdered {
    sequence: Sequence,
    stamper: Stamper,
}

impl TimeOrdered {
    /// Stamps the IDs of `sequence` with the system clock.
    pub fn new(sequence: Sequence, format: TimeFormat) -> Self {
        Self { sequence, stamper: Stamper::new(format) }
    }

    /// Uses another clock. IDs then rise within this wrapper and its clones.
    #[must_use]
    pub fn with_clock(self, clock: fn() -> SystemTime) -> Self {
        Self { stamper: self.stamper.with_clock(clock), ..self }
    }

    /// Issues the next ID.
    ///
    /// # Errors
    /// As [`crate::TimeOrdered::next_id`].
    pub fn next_id(&self) -> Result<i64> {
        self.stamper.stamp(self.sequence.next_id()?)
    }
}
