//! The segments in memory: the one that the cursor is in, and those that come after it.

use std::{collections::VecDeque, ops::Range};

use tokio::time::Instant;

use super::{
    Policy,
    cursor::{Cursor, NEVER},
    sync::now,
};
use crate::{Ids, ids};

pub(super) struct Segment {
    pub ids: Range<i64>,
    pub reserved_at: Instant,
}

pub(super) struct Segments {
    current: Option<Segment>,
    /// Usually one at most. A retry, a batch or old age can call for another.
    prefetched: VecDeque<Segment>,
    /// Drawing this ID makes a prefetch due.
    trigger: u64,
    /// IDs that entered the buffer and were not dropped.
    received: u64,
}

impl Segments {
    pub fn empty() -> Self {
        Self { current: None, prefetched: VecDeque::new(), trigger: NEVER, received: 0 }
    }

    pub fn current(&self) -> Range<i64> {
        self.current.as_ref().map_or(0..0, |current| current.ids.clone())
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &Segment> {
        self.current.iter().chain(&self.prefetched)
    }

    pub fn prefetched(&self) -> u64 {
        self.prefetched.iter().map(|segment| ids::len(&segment.ids)).sum()
    }

    pub fn buffered(&self, cursor: &Cursor) -> u64 {
        cursor.left() + self.prefetched()
    }

    pub fn issued(&self, cursor: &Cursor) -> u64 {
        self.received - self.buffered(cursor)
    }

    pub fn has_received(&self) -> bool {
        self.received > 0
    }

    /// The ID that makes a prefetch due, or `NEVER` once there is a next segment.
    pub fn trigger(&self) -> u64 {
        if self.prefetched.is_empty() { self.trigger } else { NEVER }
    }

    /// Moves the trigger on, unless it is at `id` or past it already.
    pub fn delay_trigger(&mut self, id: u64) {
        self.trigger = self.trigger.max(id);
    }

    /// Adds a segment, which no caller can draw from until it is made the current one.
    pub fn add(&mut self, segment: Range<i64>) {
        self.received += ids::len(&segment);
        // The usual growth would make room for four.
        self.prefetched.reserve_exact(1);
        self.prefetched.push_back(Segment { ids: segment, reserved_at: now() });
    }

    /// Takes exactly `count` IDs, or none if there are fewer.
    pub fn take(&mut self, cursor: &Cursor, policy: &Policy, count: u64) -> Option<Ids> {
        let prefetched = self.prefetched();
        // Decided inside the cursor's own atomic step, since others draw from it meanwhile.
        let first = cursor.take(|left| if left + prefetched >= count { count } else { 0 });
        let first = first.unwrap_or_default();
        let mut missing = count - ids::len(&first);
        if missing > prefetched {
            return None;
        }
        let mut taken = Ids::default();
        taken.push(first);
        while missing > 0 {
            let part = self.switch_to_next(cursor, policy, missing)?;
            missing -= ids::len(&part);
            taken.push(part);
        }
        Some(taken)
    }

    /// Makes the next segment the current one, if that is used up.
    pub fn switch_if_used_up(&mut self, cursor: &Cursor, policy: &Policy) {
        if cursor.left() == 0 {
            self.switch_to_next(cursor, policy, 0);
        }
    }

    /// Takes up to `most` IDs of the next segment, and publishes the rest. In the other order,
    /// racing threads could leave this caller with nothing.
    fn switch_to_next(
        &mut self,
        cursor: &Cursor,
        policy: &Policy,
        most: u64,
    ) -> Option<Range<i64>> {
        self.current = Some(self.prefetched.pop_front()?);
        let mut rest = self.current();
        let after = policy.prefetch_after(ids::len(&rest));
        self.trigger = after.map_or(NEVER, |count| rest.start.cast_unsigned() + count - 1);
        let taken = ids::split_off(&mut rest, most);
        // Set first, so that nobody draws past the trigger under an old checkpoint.
        cursor.set_checkpoint(self.trigger);
        cursor.publish(rest);
        Some(taken)
    }

    /// Drops every buffered ID.
    pub fn clear(&mut self, cursor: &Cursor) {
        self.received -= self.prefetched();
        self.prefetched.clear();
        self.drop_current(cursor);
    }

    /// Drops segments from the oldest on, while `is_old` says so of the time they were reserved.
    pub fn drop_while(
        &mut self,
        cursor: &Cursor,
        policy: &Policy,
        is_old: impl Fn(Instant) -> bool,
    ) {
        while let Some(old) = self.prefetched.pop_front_if(|next| is_old(next.reserved_at)) {
            self.received -= ids::len(&old.ids);
        }
        if self.current.as_ref().is_some_and(|current| is_old(current.reserved_at)) {
            self.drop_current(cursor);
            self.switch_to_next(cursor, policy, 0);
        }
    }

    fn drop_current(&mut self, cursor: &Cursor) {
        self.received -= ids::len(&cursor.take(|left| left).unwrap_or_default());
        (self.current, self.trigger) = (None, NEVER);
    }
}
