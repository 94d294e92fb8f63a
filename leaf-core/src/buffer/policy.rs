use std::time::Duration;

use crate::{
    Error, MAX_BATCH, Result,
    key::{DEFAULT_STEP, check_up_to},
};

/// A process holds at most this many times what it has issued, because a restart wastes the buffer.
const MAX_GROWTH: u64 = 8;
/// A segment takes at most this share of the room under the ceiling, to leave some for others.
const ROOM_SHARES: u64 = 16;

/// When to reserve the next segment, and how large.
///
/// Every policy reserves at least the step, and at least what callers are waiting for. The step
/// is the one set here, else the stored one, else 1000.
///
/// ```
/// # use leaf_core::*;
/// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
/// let policy = Policy::adaptive().step(50).max_segment(10_000);
/// let allocator = Allocator::builder(MemoryStore::new()).policy(policy).build()?;
/// let orders = allocator.sequence_or_create("orders", NewKey::default()).await?;
/// assert_eq!(orders.stats().segment(), 1..51);
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Policy {
    step: Option<u64>,
    /// The share of a segment that is left when the prefetch starts.
    prefetch_share: Option<f64>,
    headroom: Duration,
    max_segment: u64,
    max_age: Option<Duration>,
    is_ordered: bool,
}

/// What a policy decides from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Observed {
    pub stored_step: Option<u64>,
    pub demand: u64,
    pub ids_per_second: f64,
    pub issued: u64,
    pub room: u64,
}

impl Policy {
    /// The default: prefetches once a tenth of the segment is used, and sizes segments to last
    /// ten minutes at the current rate.
    ///
    /// Growth is capped by 10 million IDs, by 8 times what this process has issued, and by a
    /// sixteenth of the room under the ceiling.
    pub fn adaptive() -> Self {
        Self {
            step: None,
            prefetch_share: Some(0.9),
            headroom: Duration::from_secs(600),
            max_segment: 10_000_000,
            max_age: None,
            is_ordered: false,
        }
    }

    /// Prefetches `step` IDs when a tenth of the segment is left.
    pub fn fixed(step: u64) -> Self {
        Self::on_demand(step).prefetch_when_left(0.1)
    }

    /// Reserves `step` IDs when a call finds the buffer empty. For one-shot programs.
    pub fn on_demand(step: u64) -> Self {
        Self { prefetch_share: None, headroom: Duration::ZERO, ..Self::adaptive() }.step(step)
    }

    /// Buffers nothing, so that a call which starts after another has ended gets a higher ID, in any
    /// process that has this policy too. Each call waits for the store. Those who are waiting when a
    /// reservation starts share it.
    ///
    /// ```
    /// # use leaf_core::*;
    /// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
    /// let store = MemoryStore::new();
    /// let process = || Allocator::builder(store.clone()).policy(Policy::ordered()).build();
    /// let here = process()?.sequence_or_create("events", NewKey::default()).await?;
    /// let there = process()?.sequence("events").await?;
    /// assert_eq!([here.next_id().await?, there.next_id().await?, here.next_id().await?], [1, 2, 3]);
    /// # Ok(()) }
    /// ```
    pub fn ordered() -> Self {
        Self { is_ordered: true, ..Self::on_demand(1) }
    }

    /// The policy that flags, settings and Python call by this name.
    ///
    /// # Errors
    /// `InvalidInput` for another name, or if `fixed` or `on-demand` has no step, or `ordered` has one.
    #[doc(hidden)]
    pub fn named(name: &str, step: Option<u64>) -> Result<Self> {
        match (name, step) {
            ("adaptive", None) => Ok(Self::adaptive()),
            ("adaptive", Some(step)) => Ok(Self::adaptive().step(step)),
            ("fixed", Some(step)) => Ok(Self::fixed(step)),
            ("on-demand", Some(step)) => Ok(Self::on_demand(step)),
            ("fixed" | "on-demand", None) => Err(Error::invalid("this policy needs a step")),
            ("ordered", None) => Ok(Self::ordered()),
            ("ordered", Some(_)) => Err(Error::invalid("the ordered policy takes no step")),
            _ => Err(Error::invalid(format!(
                "the policy is adaptive, fixed, on-demand or ordered, and not {name:?}"
            ))),
        }
    }

    /// Sets the step, from 1 to 10^9, in place of the stored one.
    #[must_use]
    pub fn step(self, step: u64) -> Self {
        Self { step: Some(step), ..self }
    }

    /// Prefetches when this share of the segment, from 0 to 1, is left.
    #[must_use]
    pub fn prefetch_when_left(self, share: f64) -> Self {
        Self { prefetch_share: Some(share), ..self }
    }

    /// Grows segments to last this long. Zero keeps them at the step.
    #[must_use]
    pub fn headroom(self, headroom: Duration) -> Self {
        Self { headroom, ..self }
    }

    /// What [`headroom`](Self::headroom) is set to.
    #[doc(hidden)]
    pub fn headroom_wanted(&self) -> Duration {
        self.headroom
    }

    /// Caps growth, from 1 to 10^9 IDs. The step and waiting callers still get what they need.
    #[must_use]
    pub fn max_segment(self, max_segment: u64) -> Self {
        Self { max_segment, ..self }
    }

    /// Drops whatever is left of a segment once it is this old, from a millisecond to a year.
    /// That keeps the IDs of several processes roughly in time order, and leaves more gaps.
    ///
    /// Segments then grow to last half this long at most. If the policy prefetches, a key that is
    /// in use gets its next segment in time, so that only the first call after a pause waits.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use leaf_core::{Allocator, MemoryStore, NewKey, Policy};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> leaf_core::Result<()> {
    /// let policy = Policy::on_demand(100).max_age(Duration::from_secs(60));
    /// let allocator = Allocator::builder(MemoryStore::new()).policy(policy).build()?;
    /// let orders = allocator.sequence_or_create("orders", NewKey::default()).await?;
    /// assert_eq!(orders.next_id().await?, 1);
    /// tokio::time::sleep(Duration::from_secs(61)).await;
    /// assert_eq!(orders.next_id().await?, 101);
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn max_age(self, max_age: Duration) -> Self {
        Self { max_age: Some(max_age), ..self }
    }

    pub(crate) fn age_limit(&self) -> Option<Duration> {
        self.max_age
    }

    pub(crate) fn is_ordered(&self) -> bool {
        self.is_ordered
    }

    pub(crate) fn prefetches(&self) -> bool {
        self.prefetch_share.is_some()
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if self.is_ordered && *self != Self::ordered() {
            return Err(Error::invalid(
                "the ordered policy buffers nothing, so it takes no step, size or time",
            ));
        }
        self.max_age.map_or(Ok(()), |age| check_time_limit("the maximum age", age))?;
        check_up_to("the step", self.step.unwrap_or(DEFAULT_STEP), MAX_BATCH)?;
        check_up_to("the maximum segment", self.max_segment, MAX_BATCH)?;
        match self.prefetch_share {
            Some(share) if !(0.0..=1.0).contains(&share) => {
                Err(Error::invalid(format!("the prefetch share must be from 0 to 1, not {share}")))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn base_step(&self, stored_step: Option<u64>) -> u64 {
        self.step.or(stored_step).unwrap_or(DEFAULT_STEP)
    }

    /// How many of a segment's `len` IDs are issued before the prefetch starts.
    pub(crate) fn prefetch_after(&self, len: u64) -> Option<u64> {
        let left = (len as f64 * self.prefetch_share?) as u64;
        Some(len.saturating_sub(left).max(1))
    }

    /// How many IDs the next segment should have.
    pub(crate) fn size(&self, seen: &Observed) -> u64 {
        let headroom = self.max_age.map_or(self.headroom, |age| self.headroom.min(age / 2));
        // The cast saturates, and turns an endless rate times no headroom into 0.
        let for_headroom = (seen.ids_per_second * headroom.as_secs_f64()) as u64;
        for_headroom
            .min(self.max_segment)
            .min(seen.issued.saturating_mul(MAX_GROWTH))
            .min(seen.room / ROOM_SHARES)
            .max(self.base_step(seen.stored_step))
            .max(seen.demand)
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::adaptive()
    }
}

/// Checks a time that the sweeper is to keep.
pub(crate) fn check_time_limit(what: &str, time: Duration) -> Result<()> {
    if (Duration::from_millis(1)..=Duration::from_hours(366 * 24)).contains(&time) {
        return Ok(());
    }
    Err(Error::invalid(format!("{what} must be from a millisecond to a year, not {time:?}")))
}

#[cfg(test)]
mod tests;
