use std::ops::Range;

use crate::{Result, Sequence};

/// Chunks double from here, so a handle that is dropped early wastes little.
const FIRST_CHUNK: u64 = 8;
const MAX_CHUNK: u64 = 4096;

/// A handle for one thread or task, which takes small chunks from its [`Sequence`] and counts
/// through them without atomics.
///
/// Its IDs rise only within the handle. It finishes its chunk, of at most 4096 IDs, even if the
/// sequence stops. Dropping the handle, or [discarding](Sequence::discard), leaves the rest as a gap.
#[derive(Debug)]
pub struct Local {
    chunk: Range<i64>,
    /// Boxed, so that no call or drop takes the handle's address. A hot loop can then keep the
    /// chunk in registers.
    supply: Box<Supply>,
}

#[derive(Debug)]
struct Supply {
    sequence: Sequence,
    chunk_size: u64,
}

impl Sequence {
    /// Makes a handle for one thread or task that counts without atomics. Making one allocates,
    /// so keep it for many IDs.
    #[inline]
    pub fn local(&self) -> Local {
        Local {
            chunk: 0..0,
            supply: Box::new(Supply { sequence: self.clone(), chunk_size: FIRST_CHUNK }),
        }
    }
}

impl Local {
    /// As [`Sequence::next_id`], and as safe to cancel.
    ///
    /// # Errors
    /// As [`Sequence::next_id`].
    #[inline]
    pub async fn next_id(&mut self) -> Result<i64> {
        if !self.has_id() {
            let should_yield;
            (self.chunk, should_yield) = self.supply.next_chunk();
            if should_yield {
                tokio::task::yield_now().await;
            }
        }
        match self.chunk.next() {
            Some(id) => Ok(id),
            None => self.supply.sequence.next_id().await,
        }
    }

    /// As [`Sequence::try_next_id`].
    #[inline]
    pub fn try_next_id(&mut self) -> Option<i64> {
        if !self.has_id() {
            (self.chunk, _) = self.supply.next_chunk();
        }
        self.chunk.next()
    }

    #[inline]
    fn has_id(&self) -> bool {
        !self.chunk.is_empty() && self.supply.sequence.shared.buffer.allows(self.chunk.start)
    }
}

impl Supply {
    /// Also says whether a refill would like this task to yield.
    #[cold]
    fn next_chunk(&mut self) -> (Range<i64>, bool) {
        let (shared, most) = (&self.sequence.shared, self.chunk_size);
        self.chunk_size = (most * 2).min(MAX_CHUNK);
        match shared.buffer.take_chunk(most) {
            Some(chunk) => {
                let should_yield =
                    shared.buffer.reaches_checkpoint(chunk.end - 1) && shared.pass_checkpoint();
                (chunk, should_yield)
            }
            None => (shared.take_after_miss().map_or(0..0, |id| id..id + 1), false),
        }
    }
}
