use std::{collections::VecDeque, ops::Range};

use tokio::{sync::oneshot, time::Instant};

use super::{
    cursor::{Cursor, NEVER},
    meter::{Meter, Pacer},
    queue::Queue,
    settings::Settings,
    stats::Tally,
    sync::now,
};
use crate::{Error, ids};

/// All of a buffer that is behind its lock.
pub(super) struct State {
    pub settings: Settings,
    /// The segment that the cursor is in.
    pub segment: Range<i64>,
    /// The next segment. There are two only after a cautious retry was topped up.
    pub prefetched: VecDeque<Range<i64>>,
    /// Drawing this ID makes a prefetch due.
    pub trigger: u64,
    /// A refill is due whatever the trigger says.
    pub overdue: bool,
    /// After a refill gave up, callers who cannot wait do not start another before this.
    pub quiet_until: Option<Instant>,
    pub queue: Queue,
    pub refill: Option<Refill>,
    pub last_need_was_range: bool,
    /// Whether direct ranges share a reservation, as they do until one does not fit.
    pub merges_ranges: bool,
    pub stopped: Option<Error>,

    /// Whether the counter has been read once.
    pub opened: bool,
    /// A range that starts below this means that the counter moved back. Never falls.
    pub reserved_end: i64,
    /// The ceiling, or the column's limit if that is lower.
    pub ceiling: i64,
    pub stored_step: Option<u64>,
    /// IDs that entered the buffer and were not dropped.
    pub received: u64,
    pub meter: Meter,
    pub tally: Tally,
}

/// The refill that is under way.
pub(super) struct Refill {
    _permit: oneshot::Sender<()>,
    pacer: Pacer,
    pub failed_tries: u32,
}

/// The right to refill. It resolves when the buffer is dropped, which ends the refill.
#[must_use]
pub(crate) struct RefillPermit(pub oneshot::Receiver<()>);

/// What a caller must do for the buffer after releasing its lock.
#[must_use]
pub(crate) struct FollowUp {
    pub spawn: Option<RefillPermit>,
    /// A refill is under way, and may need this thread.
    pub should_yield: bool,
}

impl State {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            segment: 0..0,
            prefetched: VecDeque::new(),
            trigger: NEVER,
            overdue: false,
            quiet_until: None,
            queue: Queue::default(),
            refill: None,
            last_need_was_range: false,
            merges_ranges: true,
            stopped: None,
            opened: false,
            reserved_end: settings.floor,
            ceiling: settings.ceiling,
            stored_step: None,
            received: 0,
            meter: Meter::new(),
            tally: Tally::default(),
        }
    }

    pub fn prefetched_count(&self) -> u64 {
        self.prefetched.iter().map(ids::len).sum()
    }

    pub fn buffered(&self, cursor: &Cursor) -> u64 {
        cursor.left() + self.prefetched_count()
    }

    pub fn issued(&self, cursor: &Cursor) -> u64 {
        self.received - self.buffered(cursor)
    }

    pub fn room_in(&self, ceiling: i64) -> u64 {
        ids::room(self.reserved_end, ceiling)
    }

    /// Takes up to `most` IDs, moving on to the prefetched segment if need be.
    pub fn take(&mut self, cursor: &Cursor, most: u64) -> Option<Range<i64>> {
        cursor.take(|_| most).or_else(|| {
            let segment = self.prefetched.pop_front()?;
            // Split before publishing, or other threads could leave this caller with nothing.
            let taken = ids::split_off(&mut segment.clone(), most);
            self.switch_to(cursor, segment, taken.end);
            Some(taken)
        })
    }

    /// Makes `segment` the current one, with the IDs from `next` on still to draw.
    pub fn switch_to(&mut self, cursor: &Cursor, segment: Range<i64>, next: i64) {
        let after = self.settings.policy.prefetch_after(ids::len(&segment));
        self.trigger = after.map_or(NEVER, |count| segment.start.cast_unsigned() + count - 1);
        // Set first, so that nobody draws past the trigger under an old checkpoint.
        cursor.set_checkpoint(self.trigger);
        cursor.publish(next..segment.end);
        self.segment = segment;
    }

    pub fn note_miss(&mut self) {
        self.overdue |= self.quiet_until.is_none_or(|until| now() >= until);
    }

    pub fn prefetch_is_due(&self, cursor: &Cursor) -> bool {
        let triggered = self.prefetched.is_empty() && cursor.rest().start > self.trigger;
        (triggered || self.overdue) && self.may_prefetch()
    }

    fn may_prefetch(&self) -> bool {
        self.stopped.is_none() && self.room_in(self.settings.ceiling) > 0
    }

    /// Starts a refill if one is needed, and moves the checkpoint on.
    pub fn start_refill_if_needed(&mut self, cursor: &Cursor) -> FollowUp {
        let mut spawn = None;
        if self.refill.is_none() && (self.queue.first().is_some() || self.prefetch_is_due(cursor)) {
            let (sender, receiver) = oneshot::channel();
            self.refill = Some(Refill { _permit: sender, pacer: Pacer::new(), failed_tries: 0 });
            spawn = Some(RefillPermit(receiver));
        }
        self.set_checkpoint(cursor);
        FollowUp { spawn, should_yield: self.refill.is_some() }
    }

    pub fn set_checkpoint(&mut self, cursor: &Cursor) {
        let armed = self.prefetched.is_empty() && self.may_prefetch();
        cursor.set_checkpoint(match &mut self.refill {
            Some(refill) => {
                let rest = cursor.rest();
                rest.start + refill.pacer.stride(rest.end - rest.start) - 1
            }
            None if armed => self.trigger,
            None => NEVER,
        });
    }
}
