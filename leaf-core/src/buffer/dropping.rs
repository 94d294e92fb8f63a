//! Giving up buffered IDs: on request, or because they are old.

use tokio::time::Instant;

use super::{
    Buffer,
    state::{FollowUp, Prefetch},
    sync::now,
};

impl Buffer {
    /// Drops every buffered ID, and the range of a reservation that is in flight.
    pub fn discard(&self) {
        if self.is_inherited() {
            return;
        }
        let mut state = self.lock();
        state.segments.clear(&self.cursor);
        self.cursor.void_chunks_below(state.reserved_end);
        if let Some(refill) = &mut state.refill {
            refill.is_outdated = true;
        }
        state.set_checkpoint(&self.cursor);
    }

    /// Drops the segments that have reached the policy's maximum age, and gives the time at which
    /// the next one will. A key that `is_in_use` gets a new segment before then.
    pub fn drop_old_segments(&self, is_in_use: bool) -> (Option<Instant>, FollowUp) {
        let mut state = self.lock();
        let policy = state.settings.policy;
        let now = now();
        let Some(max_age) = policy.age_limit() else { return (None, FollowUp::default()) };
        state
            .segments
            .drop_while(&self.cursor, &policy, |reserved_at| now >= reserved_at + max_age);
        let lowest = state.segments.iter().next().map(|oldest| oldest.ids.start);
        self.cursor.void_chunks_below(lowest.unwrap_or(state.reserved_end));

        let newest = state.segments.iter().last().map(|newest| newest.reserved_at);
        let is_ageing = newest.is_some_and(|reserved_at| now >= reserved_at + max_age / 2);
        if is_in_use && is_ageing && policy.prefetches() {
            state.prefetch = Prefetch::Now;
        }
        let expiry = state.segments.iter().next().map(|oldest| oldest.reserved_at + max_age);
        (expiry, state.start_refill_if_needed(&self.cursor))
    }
}
