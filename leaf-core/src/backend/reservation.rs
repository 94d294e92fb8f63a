use std::ops::Range;

use super::Counter;
use crate::{Key, MAX_ID, ids};

/// A request to reserve a range.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Request {
    key: Key,
    size: u64,
    ceiling: i64,
}

impl Request {
    /// Asks for `size` IDs. The size is kept from 1 to `i64::MAX`, so that a store can cast it.
    pub fn new(key: Key, size: u64) -> Self {
        Self { key, size: size.clamp(1, i64::MAX.cast_unsigned()), ceiling: MAX_ID }
    }

    /// Lowers the highest ID that the range may include.
    #[must_use]
    pub fn with_ceiling(self, ceiling: i64) -> Self {
        Self { ceiling: ceiling.clamp(0, self.ceiling), ..self }
    }

    /// The key.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// How many IDs to reserve.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The highest ID that the range may include.
    pub fn ceiling(&self) -> i64 {
        self.ceiling
    }

    /// The highest next free ID at which the range still fits. A guard on it cannot overflow.
    pub fn highest_start(&self) -> i64 {
        self.ceiling + 1 - self.size.cast_signed()
    }

    /// The answer that `counter` calls for. The store must still write the range's end.
    pub fn against(&self, counter: &Counter) -> Reservation {
        let next = counter.next_id();
        let left = ids::room(next, self.ceiling.min(counter.ceiling()));
        if left < self.size {
            return Reservation::short(left);
        }
        Reservation::granted(next..next + self.size.cast_signed()).with_step(counter.step())
    }
}

/// A store's answer to a [`Request`]: the whole range, or how much room there is.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Reservation {
    range: Option<Range<i64>>,
    left: u64,
    step: Option<i64>,
}

impl Reservation {
    /// The counter was advanced over this half-open range.
    pub fn granted(range: Range<i64>) -> Self {
        Self { range: Some(range), left: 0, step: None }
    }

    /// Nothing was reserved, because only `left` IDs fit.
    pub fn short(left: u64) -> Self {
        Self { range: None, left, step: None }
    }

    /// Adds the stored step, as found.
    #[must_use]
    pub fn with_step(self, step: Option<i64>) -> Self {
        Self { step, ..self }
    }

    /// The range, if it was granted.
    pub fn range(&self) -> Option<Range<i64>> {
        self.range.clone()
    }

    /// How many IDs would fit, if the range was not granted. Otherwise 0.
    pub fn left(&self) -> u64 {
        self.left
    }

    /// The stored step, if the layout has one.
    pub fn step(&self) -> Option<i64> {
        self.step
    }
}
