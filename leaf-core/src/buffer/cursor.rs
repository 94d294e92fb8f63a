//! The lock-free position in the current segment.
//!
//! A caller reads `end`, adds to `next`, and keeps the value only if it is below the end that it
//! read. A new segment is published `next` first. So a caller who saw the new end draws from the
//! new segment, and one who saw an old end rejects anything from a newer one, because segments
//! only rise. That can lose an ID, never repeat one.
//!
//! `next` cannot wrap: it starts below 2^63, and overshoots by one per failed call.

use std::{
    ops::Range,
    sync::atomic::Ordering::{Acquire, Relaxed, Release},
};

use super::sync::AtomicU64;
use crate::fork::Origin;

/// A checkpoint that no ID reaches.
pub(super) const NEVER: u64 = u64::MAX;

pub(super) struct Cursor {
    next: OwnLine,
    end: AtomicU64,
    /// Whoever draws this ID or a later one must look at the refill state.
    checkpoint: AtomicU64,
    /// IDs below this were dropped, also those that local handles have taken but not issued.
    lowest_allowed: AtomicU64,
    /// To a forked child the cursor is empty, since the parent issues the same IDs.
    pub origin: Origin,
}

/// Keeps the adds from evicting `end` and `checkpoint` from other cores' caches. Twice the
/// alignment would take an open key past a kibibyte.
#[repr(align(64))]
struct OwnLine(AtomicU64);

impl Cursor {
    pub fn empty() -> Self {
        Self {
            next: OwnLine(AtomicU64::new(0)),
            end: AtomicU64::new(0),
            checkpoint: AtomicU64::new(NEVER),
            lowest_allowed: AtomicU64::new(0),
            origin: Origin::default(),
        }
    }

    #[inline]
    pub fn take_one(&self) -> Option<i64> {
        if self.origin.is_an_ancestor() {
            return None;
        }
        let end = self.end.load(Acquire);
        let id = self.next.0.fetch_add(1, Relaxed);
        (id < end).then_some(id.cast_signed())
    }

    /// Takes as many IDs as `choose` asks for, given how many are left, or all if that is fewer.
    pub fn take(&self, choose: impl Fn(u64) -> u64) -> Option<Range<i64>> {
        if self.origin.is_an_ancestor() {
            return None;
        }
        let end = self.end.load(Acquire);
        let stop = |next: u64| next + choose(end - next).min(end - next);
        // Not an add: large failed requests would wrap `next`.
        let advance = |next: u64| (next < end).then(|| stop(next));
        let start = self.next.0.fetch_update(Relaxed, Relaxed, advance).ok()?;
        Some(start.cast_signed()..stop(start).cast_signed())
    }

    #[inline]
    pub fn reaches_checkpoint(&self, id: i64) -> bool {
        id.cast_unsigned() >= self.checkpoint.load(Relaxed)
    }

    #[inline]
    pub fn allows(&self, id: i64) -> bool {
        id.cast_unsigned() >= self.lowest_allowed.load(Relaxed)
    }

    // The rest is called only under the buffer's lock.

    /// The IDs not yet drawn from the current segment.
    pub fn rest(&self) -> Range<u64> {
        let end = self.end.load(Relaxed);
        self.next.0.load(Relaxed).min(end)..end
    }

    pub fn left(&self) -> u64 {
        let rest = self.rest();
        rest.end - rest.start
    }

    /// Replaces a used-up segment with a higher one.
    pub fn publish(&self, range: Range<i64>) {
        // A swap orders this among the racing adds just as a store does, and loom can see it.
        self.next.0.swap(range.start.cast_unsigned(), Relaxed);
        self.end.store(range.end.cast_unsigned(), Release);
    }

    pub fn void_chunks_below(&self, id: i64) {
        self.lowest_allowed.store(id.cast_unsigned(), Relaxed);
    }

    pub fn set_checkpoint(&self, id: u64) {
        self.checkpoint.store(id, Relaxed);
    }
}
