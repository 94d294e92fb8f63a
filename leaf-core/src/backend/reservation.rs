use std::ops::Range;

use super::Counter;
use crate::{Error, Key, MAX_ID, Result, ids};

/// A request to reserve a range.
///
/// ```
/// # use leaf_core::{*, backend::*};
/// let (request, counter) = (Request::new("seats".parse()?, 10), Counter::new("seats".parse()?, 95));
/// assert_eq!(request.try_against(&counter)?.range(), Some(95..105));
/// assert_eq!(request.with_ceiling(99).try_against(&counter)?.left(), 5);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Request {
    key: Key,
    size: u64,
    floor: i64,
    ceiling: i64,
    read_at: Option<i64>,
    ignores_history: bool,
}

impl Request {
    /// Asks for `size` IDs. The size is kept from 1 to `i64::MAX`, so that a store can cast it.
    pub fn new(key: Key, size: u64) -> Self {
        Self {
            key,
            size: size.clamp(1, i64::MAX.cast_unsigned()),
            floor: 0,
            ceiling: MAX_ID,
            read_at: None,
            ignores_history: false,
        }
    }

    /// Lowers the highest ID that the range may include.
    #[must_use]
    pub fn with_ceiling(self, ceiling: i64) -> Self {
        Self { ceiling: ceiling.clamp(0, self.ceiling), ..self }
    }

    /// Raises the lowest ID that the range may start at. [`try_against`](Self::try_against) has
    /// an example.
    #[must_use]
    pub fn with_floor(self, floor: i64) -> Self {
        Self { floor: floor.max(self.floor), ..self }
    }

    /// Lets it through a store whose [history](super::History) has changed. That is for skipping
    /// IDs: any that are issued from such a range may repeat.
    #[must_use]
    pub fn ignoring_history(self) -> Self {
        Self { ignores_history: true, ..self }
    }

    /// Whether a store must skip the check of its mark.
    pub fn ignores_history(&self) -> bool {
        self.ignores_history
    }

    /// Marks this as the first request of a key that is being opened, whose counter was just read.
    pub(crate) fn after_reading(self, next_id: i64) -> Self {
        Self { read_at: Some(next_id), ..self }
    }

    /// What [`after_reading`](Self::after_reading) was given.
    pub(crate) fn read_at(&self) -> Option<i64> {
        self.read_at
    }

    /// A request of the same caller, which a store grants only if its counter is at `range.start`.
    pub(crate) fn for_exactly(&self, range: Range<i64>) -> Self {
        let exact = Self::new(self.key.clone(), ids::len(&range));
        Self { read_at: self.read_at, ..exact.with_floor(range.start).with_ceiling(range.end - 1) }
    }

    /// The key.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// How many IDs to reserve.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The lowest ID that the range may start at. The caller knows IDs below it to be in use, so
    /// a lower counter has lost writes. [`try_against`](Self::try_against) has an example.
    pub fn floor(&self) -> i64 {
        self.floor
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
    ///
    /// ```
    /// # use leaf_core::{Key, backend::{Counter, Request}};
    /// let key = Key::new("orders")?;
    /// let request = Request::new(key.clone(), 10).with_floor(500);
    /// assert_eq!(request.try_against(&Counter::new(key.clone(), 500))?.range(), Some(500..510));
    /// let error = request.try_against(&Counter::new(key, 300)).unwrap_err();
    /// assert_eq!(error.ids_at_risk(), Some(300..request.floor()));
    /// # Ok::<(), leaf_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// `CounterMovedBack` if the counter is below the floor. The store must then leave it as it
    /// is, since advancing it would hide the loss from the next process.
    pub fn try_against(&self, counter: &Counter) -> Result<Reservation> {
        if counter.next_id() < self.floor {
            return Err(Error::moved_back(&self.key, counter.next_id(), self.floor));
        }
        let next = counter.next_id();
        let left = ids::room(next, self.ceiling.min(counter.ceiling()));
        if left < self.size {
            return Ok(Reservation::short(left));
        }
        Ok(Reservation::granted(next..next + self.size.cast_signed()).with_step(counter.step()))
    }
}

/// A store's answer to a [`Request`]: the whole range, or how much room there is.
///
/// ```
/// # use leaf_core::{*, backend::*};
/// assert_eq!(Reservation::granted(1..11).range(), Some(1..11));
/// assert_eq!((Reservation::short(3).range(), Reservation::short(3).left()), (None, 3));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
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
