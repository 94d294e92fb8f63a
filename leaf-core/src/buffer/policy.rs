use std::time::Duration;

use crate::{
    Error, MAX_BATCH, Result,
    key::{DEFAULT_STEP, check_up_to},
};

/// A restart wastes the buffer, so a young process may not hold much more than it has used.
const MAX_GROWTH: u64 = 8;
/// Near the ceiling, leave room for other processes.
const ROOM_SHARES: u64 = 16;

/// When to reserve the next segment, and how large.
///
/// Every policy reserves at least the step, and at least what callers are waiting for. The step
/// is the one set here, else the stored one, else 1000.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Policy {
    step: Option<u64>,
    /// The share of a segment that is left when the prefetch starts.
    prefetch_share: Option<f64>,
    headroom: Duration,
    max_segment: u64,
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

    /// Caps growth, from 1 to 10^9 IDs. The step and waiting callers still get what they need.
    #[must_use]
    pub fn max_segment(self, max_segment: u64) -> Self {
        Self { max_segment, ..self }
    }

    pub(crate) fn validate(&self) -> Result<()> {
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

    /// When: how many of a segment's `len` IDs are issued before the prefetch starts.
    pub(crate) fn prefetch_after(&self, len: u64) -> Option<u64> {
        let left = (len as f64 * self.prefetch_share?) as u64;
        Some(len.saturating_sub(left).max(1))
    }

    /// How much.
    pub(crate) fn size(&self, seen: &Observed) -> u64 {
        // The cast saturates, and turns an endless rate times no headroom into 0.
        let for_headroom = (seen.ids_per_second * self.headroom.as_secs_f64()) as u64;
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

#[cfg(test)]
mod tests;
