//! The refill task's side of the buffer: what to ask the store, and what to make of its answer.

use std::{ops::Range, time::Duration};

use super::{
    Buffer, Ticket, Want,
    cursor::Cursor,
    policy::Observed,
    state::{Phase, Prefetch, Purpose, State},
    sync::now,
};
use crate::{Error, ErrorKind, Key, MAX_BATCH, Result, backend::Counter};

/// With nobody waiting, a refill gives up after this many failures: each may have burnt a range.
const MAX_UNATTENDED_TRIES: u32 = 5;
/// It tries again once this share of the remaining IDs has been drawn.
const REARM_SHARES: u64 = 16;
/// Or, if there are none, at the first miss after this long.
const QUIET_PERIOD: Duration = Duration::from_millis(100);

/// One thing to ask of the store.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Need {
    /// Read the counter, for its step and to check the floor without moving it.
    Read,
    /// Reserve up to `size` IDs for the buffer. A `cautious` one was cut down after a failure.
    Segment { size: u64, cautious: bool },
    /// Reserve exactly `size` IDs for the callers who want ranges, up to the ticket `last`.
    Range { size: u64, last: Ticket },
}

impl Buffer {
    /// The next thing to do. `None` ends the refill.
    pub fn next_need(&self) -> Option<Need> {
        let mut state = self.lock();
        let failed_tries = state.refill.as_ref().map_or(0, |refill| refill.failed_tries);
        match state.queue.first() {
            Some(_) if matches!(state.phase, Phase::Unread) => return Some(Need::Read),
            Some(Want::Range(_)) => return Some(state.take_turns(&self.cursor)),
            Some(_) => return Some(state.plan_segment(&self.cursor)),
            None if failed_tries >= MAX_UNATTENDED_TRIES => state.postpone(&self.cursor),
            None if state.prefetch_is_due(&self.cursor) => {
                return Some(state.plan_segment(&self.cursor));
            }
            None => {}
        }
        state.end_refill(&self.cursor);
        None
    }

    /// Takes in the counter that [`Need::Read`] found.
    pub fn accept_counter(&self, counter: &Counter) -> Result<()> {
        let mut state = self.lock();
        state.advance(&self.key, counter.next_id()..counter.next_id())?;
        state.phase = Phase::Running;
        state.ceiling = state.ceiling.min(counter.ceiling());
        state.learn_step(counter.step());
        Ok(())
    }

    /// Takes in the range that the store granted for `need`.
    pub fn accept_range(&self, need: Need, range: Range<i64>, step: Option<i64>) -> Result<()> {
        self.update(|state| {
            state.advance(&self.key, range.clone())?;
            state.learn_step(step);
            state.tally.reservations += 1;
            if let Need::Range { last, .. } = need {
                state.queue.serve_ranges(last, range);
            } else {
                // A bare step may be gone in an instant, so follow it with a full segment.
                let is_cautious = matches!(need, Need::Segment { cautious: true, .. });
                state.prefetch = if is_cautious { Prefetch::Now } else { Prefetch::AtTrigger };
                state.add_segment(&self.cursor, range);
            }
            state.set_checkpoint(&self.cursor);
            Ok(())
        })
    }

    /// Takes in that the store refused a request, because it has room for only `left` IDs.
    pub fn accept_refusal(&self, left: u64) -> Result<()> {
        self.update(|state| {
            let for_batches = left + state.stock.buffered(&self.cursor);
            // Those who cannot be served must not use up what smaller callers could have.
            state.queue.answer(|_, want| match *want {
                Want::Ids(count) if count > for_batches => {
                    Some(Err(Error::exhausted(&self.key, for_batches)))
                }
                Want::Range(size) if size > left => Some(Err(Error::exhausted(&self.key, left))),
                _ => None,
            });
            if left == 0 {
                return Err(Error::exhausted(&self.key, 0));
            }
            if let Some(refill) = &mut state.refill {
                refill.largest_request = left;
            }
            Ok(())
        })
    }

    /// Takes in a failure. Gives the number of failures in a row if the task should back off.
    pub fn accept_failure(&self, error: Error) -> Option<u32> {
        self.update(|state| {
            state.tally.failures += 1;
            state.tally.last_error = Some(error.clone());
            state.tally.failures_in_a_row = state.tally.failures_in_a_row.saturating_add(1);
            if error.is_retryable() {
                let refill = state.refill.as_mut()?;
                refill.failed_tries = refill.failed_tries.saturating_add(1);
                return Some(refill.failed_tries);
            }
            state.queue.fail_all(&error);
            // A key that never opened has issued nothing, so its next open may simply look again.
            if error.kind() == ErrorKind::CounterMovedBack && !matches!(state.phase, Phase::Unread)
            {
                state.stop(&self.cursor, error);
            }
            state.postpone(&self.cursor);
            None
        })
    }

    /// Ends a refill whose task was dropped, as when its runtime shuts down.
    pub fn abandon_refill(&self, error: &Error) {
        self.update(|state| {
            state.queue.fail_all(error);
            state.postpone(&self.cursor);
            state.end_refill(&self.cursor);
        });
    }
}

impl State {
    /// Alternates direct ranges with prefetches, so that a stream of either starves neither.
    fn take_turns(&mut self, cursor: &Cursor) -> Need {
        if self.last_reserved_for == Purpose::DirectRanges && self.prefetch_is_due(cursor) {
            self.last_reserved_for = Purpose::Segment;
            return self.plan_segment(cursor);
        }
        self.last_reserved_for = Purpose::DirectRanges;
        let (size, last) = self.queue.ranges_within(self.largest_request().min(MAX_BATCH));
        Need::Range { size, last }
    }

    fn largest_request(&self) -> u64 {
        self.refill.as_ref().map_or(u64::MAX, |refill| refill.largest_request)
    }

    fn plan_segment(&mut self, cursor: &Cursor) -> Need {
        let policy = self.settings.policy;
        // In full, because smaller callers may empty the buffer before the segment comes.
        let demand = self.queue.demand_within(u64::MAX);
        let issued = self.stock.issued(cursor);
        let recovering = self.tally.failures_in_a_row > 0;
        let size = policy.size(&Observed {
            stored_step: self.stored_step,
            demand,
            // Laps between retries would be too short to say anything.
            ids_per_second: if recovering {
                self.meter.rate(issued)
            } else {
                self.meter.lap(issued)
            },
            issued,
            room: self.room_in(self.ceiling),
        });
        // The failed try may have burnt its range, and so may this one.
        let least = policy.base_step(self.stored_step).max(demand);
        let cautious = recovering && size > least;
        let size = if cautious { least } else { size };
        Need::Segment { size: size.min(self.largest_request()), cautious }
    }

    /// Checks what the store said against the highest end seen, and raises that.
    fn advance(&mut self, key: &Key, range: Range<i64>) -> Result<()> {
        if range.start < self.reserved_end {
            return Err(Error::moved_back(key, range.start, self.reserved_end));
        }
        self.reserved_end = range.end;
        self.prefetch.unpause();
        self.tally.failures_in_a_row = 0;
        if let Some(refill) = &mut self.refill {
            refill.failed_tries = 0;
            refill.largest_request = u64::MAX;
        }
        Ok(())
    }

    fn learn_step(&mut self, step: Option<i64>) {
        let usable = step.filter(|step| *step >= 1);
        self.stored_step = usable.map(|step| step.cast_unsigned().min(MAX_BATCH));
    }

    fn add_segment(&mut self, cursor: &Cursor, segment: Range<i64>) {
        self.stock.add(segment);
        // This repeats only if others drew from the cursor in between, which cannot go on for long.
        let served = loop {
            let demand = self.queue.demand_within(self.stock.buffered(cursor));
            if let Some(ids) = self.take(cursor, demand) {
                break ids;
            }
        };
        self.queue.serve(served);
        self.stock.switch_if_used_up(cursor, &self.settings.policy);
    }

    fn stop(&mut self, cursor: &Cursor, error: Error) {
        self.stock.clear(cursor);
        self.phase = Phase::Stopped(error);
    }

    /// Puts the prefetch off until more IDs have been drawn.
    fn postpone(&mut self, cursor: &Cursor) {
        let rest = cursor.rest();
        self.stock.delay_trigger(rest.start + (rest.end - rest.start) / REARM_SHARES);
        self.prefetch = Prefetch::PausedUntil(now() + QUIET_PERIOD);
    }

    fn end_refill(&mut self, cursor: &Cursor) {
        self.refill = None;
        self.set_checkpoint(cursor);
    }
}
