use std::ops::Range;

use crate::{Result, Sequence};

/// Chunks double from here, so a handle that is dropped early wastes little.
const FIRST_CHUNK: u64 = 8;
const MAX_CHUNK: u64 = 4096;

/// A handle for one thread or task, which takes small chunks from its [`Sequence`] and counts
/// through them without atomics.
///
/// Its IDs rise only within the handle. It finishes its chunk, of at most 4096 IDs, whatever
/// happens to the sequence, and dropping it leaves the rest as a gap.
#[derive(Debug)]
pub struct Local {
    sequence: Sequence,
    chunk: Range<i64>,
    chunk_size: u64,
}

impl Local {
    #[inline]
    pub(crate) fn new(sequence: Sequence) -> Self {
        Self { sequence, chunk: 0..0, chunk_size: FIRST_CHUNK }
    }

    /// As [`Sequence::next_id`], and as safe to cancel.
    ///
    /// # Errors
    /// As [`Sequence::next_id`].
    #[inline]
    pub async fn next_id(&mut self) -> Result<i64> {
        if self.chunk.is_empty() && self.take_chunk() {
            tokio::task::yield_now().await;
        }
        match self.chunk.next() {
            Some(id) => Ok(id),
            None => self.sequence.next_id().await,
        }
    }

    /// As [`Sequence::try_next_id`].
    #[inline]
    pub fn try_next_id(&mut self) -> Option<i64> {
        if let Some(id) = self.chunk.next() {
            return Some(id);
        }
        self.take_chunk();
        self.chunk.next()
    }

    /// Says whether a refill would like this task to yield.
    #[inline]
    fn take_chunk(&mut self) -> bool {
        // The call gets a clone and not `self`, so that a hot loop keeps the chunk in registers.
        let (chunk, should_yield) = next_chunk(self.sequence.clone(), self.chunk_size);
        self.chunk = chunk;
        self.chunk_size = (self.chunk_size * 2).min(MAX_CHUNK);
        should_yield
    }
}

#[cold]
fn next_chunk(Sequence { shared }: Sequence, most: u64) -> (Range<i64>, bool) {
    match shared.buffer.take_chunk(most) {
        Some(chunk) => {
            let should_yield = shared.buffer.rings_at(chunk.end - 1) && shared.answer_alarm();
            (chunk, should_yield)
        }
        None => (shared.take_after_miss().map_or(0..0, |id| id..id + 1), false),
    }
}
