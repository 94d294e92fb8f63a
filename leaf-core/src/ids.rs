use std::{collections::VecDeque, iter::FusedIterator, ops::Range};

/// A batch of rising IDs, held as a few ranges. Iterate over it for the IDs.
///
/// ```
/// # use leaf_core::*;
/// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
/// # let allocator = Allocator::new(MemoryStore::new());
/// # let orders = allocator.sequence_or_create("orders", NewKey::default()).await?;
/// let mut ids = orders.next_ids(500).await?;
/// assert_eq!((ids.next(), ids.len()), (Some(1), 499));
/// assert_eq!(ids.ranges().next(), Some(2..501));
/// # Ok(()) }
/// ```
#[derive(Debug, Default, Eq, PartialEq)]
pub struct Ids {
    ranges: VecDeque<Range<i64>>,
}

impl Ids {
    /// The half-open ranges of the IDs not yet iterated over. None is empty.
    pub fn ranges(&self) -> impl Iterator<Item = Range<i64>> + '_ {
        self.ranges.iter().cloned()
    }

    pub(crate) fn of(range: Range<i64>) -> Self {
        let mut ids = Self::default();
        ids.push(range);
        ids
    }

    /// Not `len`, since several callers' batches together can overflow a 32-bit `usize`.
    pub(crate) fn count_left(&self) -> u64 {
        self.ranges.iter().map(len).sum()
    }

    /// Takes up to `most` IDs from the front.
    pub(crate) fn split_off(&mut self, mut most: u64) -> Self {
        let mut front = Self::default();
        for range in &mut self.ranges {
            let part = split_off(range, most);
            most -= len(&part);
            front.push(part);
        }
        self.ranges.retain(|range| !range.is_empty());
        front
    }

    pub(crate) fn push(&mut self, range: Range<i64>) {
        match self.ranges.back_mut() {
            _ if range.is_empty() => {}
            Some(last) if last.end == range.start => last.end = range.end,
            _ => self.ranges.push_back(range),
        }
    }
}

impl Iterator for Ids {
    type Item = i64;

    #[inline]
    fn next(&mut self) -> Option<i64> {
        let first = self.ranges.front_mut()?;
        let id = first.next();
        if first.is_empty() {
            self.ranges.pop_front();
        }
        id
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        // A batch is at most `MAX_BATCH`, which fits 32 bits.
        let count = self.count_left() as usize;
        (count, Some(count))
    }
}

impl ExactSizeIterator for Ids {}

impl FusedIterator for Ids {}

/// How many IDs a range holds.
pub(crate) fn len(range: &Range<i64>) -> u64 {
    if range.is_empty() { 0 } else { range.end.abs_diff(range.start) }
}

/// How many IDs there are from `next` to `ceiling`, both included.
pub(crate) fn room(next: i64, ceiling: i64) -> u64 {
    len(&(next..ceiling.saturating_add(1)))
}

/// Takes up to `most` IDs from the front of `range`.
pub(crate) fn split_off(range: &mut Range<i64>, most: u64) -> Range<i64> {
    let start = range.start;
    range.start += len(range).min(most).cast_signed();
    start..range.start
}
