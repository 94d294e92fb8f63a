use std::{
    fmt,
    ops::Range,
    pin::Pin,
    task::{Context, Poll},
};

use super::next_id::{Rest, yield_or_wait};
use crate::{Result, Sequence, fork::Origin};

/// Chunks double from here, so a handle that is dropped early wastes little.
const FIRST_CHUNK: u64 = 8;
const MAX_CHUNK: u64 = 4096;

/// A handle for one thread or task, which takes small chunks from its [`Sequence`] and counts
/// through them without atomics.
///
/// Its IDs rise only within the handle. It finishes its chunk, of at most 4096 IDs, even if the
/// sequence stops. Dropping the handle, or [discarding](Sequence::discard), leaves the rest as a gap.
///
/// ```
/// # use leaf_core::*;
/// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
/// # let allocator = Allocator::new(MemoryStore::new());
/// # let orders = allocator.sequence_or_create("orders", NewKey::default()).await?;
/// let mut local = orders.local();
/// assert_eq!([local.next_id().await?, local.next_id().await?], [1, 2]);
/// assert_eq!(orders.next_id().await?, 9); // past the handle's chunk
/// # Ok(()) }
/// ```
pub struct Local {
    chunk: Range<i64>,
    /// A copy of the buffer's, which a hot loop keeps in a register.
    origin: Origin,
    /// Boxed, so that no call or drop takes the handle's address. A hot loop can then keep the
    /// chunk in registers.
    supply: Box<Supply>,
}

struct Supply {
    sequence: Sequence,
    chunk_size: u64,
    /// The call that is waiting or yielding. The chunk is empty meanwhile.
    rest: Option<Rest>,
}

/// The future of [`Local::next_id`]. Its state is in the handle, so making one costs one store.
struct NextId<'a>(&'a mut Local);

impl Sequence {
    /// Makes a handle for one thread or task that counts without atomics. Making one allocates,
    /// so keep it for many IDs.
    ///
    /// ```
    /// # use leaf_core::*;
    /// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
    /// # let allocator = Allocator::new(MemoryStore::new());
    /// # let orders = allocator.sequence_or_create("orders", NewKey::default()).await?;
    /// let mut ids = orders.local();
    /// let task = tokio::spawn(async move { ids.next_id().await });
    /// assert_eq!(task.await.unwrap()?, 1);
    /// # Ok(()) }
    /// ```
    #[inline]
    pub fn local(&self) -> Local {
        Local {
            chunk: 0..0,
            origin: self.shared.buffer.origin(),
            supply: Box::new(Supply {
                sequence: self.clone(),
                chunk_size: FIRST_CHUNK,
                rest: None,
            }),
        }
    }
}

impl Local {
    /// As [`Sequence::next_id`], and as safe to cancel.
    ///
    /// # Errors
    /// As [`Sequence::next_id`].
    #[inline]
    pub fn next_id(&mut self) -> impl Future<Output = Result<i64>> + Send + Sync + '_ {
        NextId(self)
    }

    /// As [`Sequence::try_next_id`].
    #[inline]
    pub fn try_next_id(&mut self) -> Option<i64> {
        if !self.has_id() {
            (self.chunk, _) = self.supply.next_chunk();
            return self.chunk.next();
        }
        self.chunk.start += 1;
        Some(self.chunk.start - 1)
    }

    #[inline]
    pub(crate) fn is_inherited(&self) -> bool {
        self.origin.is_an_ancestor()
    }

    #[inline]
    fn has_id(&self) -> bool {
        !self.chunk.is_empty()
            && !self.is_inherited()
            && self.supply.sequence.shared.buffer.allows(self.chunk.start)
    }
}

impl Future for NextId<'_> {
    type Output = Result<i64>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<i64>> {
        let local = &mut *self.0;
        if !local.has_id() {
            local.chunk = 0..0;
            local.chunk = std::task::ready!(local.supply.poll_chunk(context))?;
        }
        local.chunk.start += 1;
        Poll::Ready(Ok(local.chunk.start - 1))
    }
}

/// A caller who leaves must not be counted as demand.
impl Drop for NextId<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.0.chunk.end == 0 {
            self.0.supply.stop_waiting();
        }
    }
}

impl fmt::Debug for Local {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Local")
            .field("key", self.supply.sequence.key())
            .field("chunk", &self.chunk)
            .finish()
    }
}

impl Supply {
    /// Gives a chunk that is not empty.
    #[cold]
    fn poll_chunk(&mut self, context: &mut Context<'_>) -> Poll<Result<Range<i64>>> {
        let rest = match &mut self.rest {
            Some(rest) => rest,
            None => match self.next_chunk() {
                (chunk, false) if !chunk.is_empty() => return Poll::Ready(Ok(chunk)),
                (chunk, _) => self.rest.insert(yield_or_wait(&self.sequence.shared, chunk)),
            },
        };
        let chunk = std::task::ready!(rest.as_mut().poll(context));
        self.rest = None;
        Poll::Ready(chunk)
    }

    #[cold]
    fn stop_waiting(&mut self) {
        self.rest = None;
    }

    /// Also says whether a refill would like this task to yield.
    #[cold]
    fn next_chunk(&mut self) -> (Range<i64>, bool) {
        let shared = &self.sequence.shared;
        let most = self.chunk_size;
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
