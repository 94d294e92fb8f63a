//! How long a range waits for earlier ones to reach the witness. No I/O happens here.
//!
//! Overtaking is always safe, but it wastes the earlier ranges and sends their processes round
//! again. So a range waits for as long as the witness moves, and overtakes once that stands still,
//! as it does if a process died between the two stores.

use std::{ops::Range, time::Duration};

use tokio::time::Instant;

use crate::{
    backend::{Request, backoff},
    ids,
};

const LOOKS_BEFORE_OVERTAKING: u32 = 4;
/// Long enough for a process in another region, which would otherwise be overtaken every time.
const PATIENCE: Duration = Duration::from_millis(100);
/// With room for fewer ranges than this, one that is wasted may not be replaced.
const RANGES_NEAR_CEILING: u64 = 16;
const PATIENCE_NEAR_CEILING: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(16);

pub(super) struct Standstill {
    /// The caller has been given IDs up to here, so no range below is still on its way.
    floor: i64,
    patience: Duration,
    /// Where the witness was last found, since when, and by how many looks.
    at: Option<i64>,
    since: Instant,
    looks: u32,
}

impl Standstill {
    pub fn new(request: &Request, range: &Range<i64>) -> Self {
        let ranges_left = ids::room(range.end, request.ceiling()) / request.size();
        Self {
            floor: request.floor(),
            patience: if ranges_left < RANGES_NEAR_CEILING {
                PATIENCE_NEAR_CEILING
            } else {
                PATIENCE
            },
            at: None,
            since: Instant::now(),
            looks: 0,
        }
    }

    /// Takes in that the witness is `at` an ID below the range. Gives how long to wait before the
    /// next look, or `None` to overtake.
    pub fn next_pause(&mut self, at: i64) -> Option<Duration> {
        if at.max(1) < self.floor {
            return None;
        }
        if self.at != Some(at) {
            *self = Self { at: Some(at), since: Instant::now(), looks: 0, ..*self };
        }
        self.looks += 1;
        let should_wait =
            self.looks < LOOKS_BEFORE_OVERTAKING || self.since.elapsed() < self.patience;
        should_wait.then(|| backoff(self.looks, FIRST_PAUSE, LONGEST_PAUSE))
    }
}
