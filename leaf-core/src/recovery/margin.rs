//! How far to skip when nobody knows what was lost. No I/O happens here, and no clock is read.
//!
//! Every skip grows with the time since the store's newest write. If it did not, restoring one
//! backup a second time would lead to the same counters, and so to the same IDs.

use std::time::Duration;

const BASE: u64 = 1_000_000_000;
const PER_MILLISECOND: u64 = 1000;
/// A share of a counter's room grows for this long.
const TEN_YEARS: Duration = Duration::from_secs(10 * 365 * 86_400);
/// A period's counter is soon left behind, so a recovery can spend more of its room.
const MOST_OF_A_PERIOD: f64 = 0.9;
const MOST_OF_A_LASTING_COUNTER: f64 = 0.5;
/// How much of that is skipped with no time gone by.
const AT_FIRST: f64 = 0.25;

/// What a recovery without logs assumes about the IDs that were lost.
///
/// ```
/// # use std::time::Duration;
/// let margin = leaf_core::recovery::Margin::after(Duration::from_secs(3600));
/// assert_eq!(margin.ids(), 4_600_000_000);
/// assert!(margin.share_of_a_period() > margin.share_of_a_lasting_counter());
/// ```
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Margin {
    elapsed: Duration,
}

impl Margin {
    /// The margin for a store whose newest write was this long ago.
    pub fn after(elapsed: Duration) -> Self {
        Self { elapsed }
    }

    /// How long ago that was.
    pub fn elapsed(self) -> Duration {
        self.elapsed
    }

    /// How many IDs a key skips if it has the room: 10^9, and 10^6 for each second.
    pub fn ids(self) -> u64 {
        let milliseconds = u64::try_from(self.elapsed.as_millis()).unwrap_or(u64::MAX);
        milliseconds.saturating_mul(PER_MILLISECOND).saturating_add(BASE)
    }

    /// The most of its room that the counter of a series' period skips.
    pub fn share_of_a_period(self) -> f64 {
        MOST_OF_A_PERIOD * self.growth()
    }

    /// The most of its room that any other counter skips.
    pub fn share_of_a_lasting_counter(self) -> f64 {
        MOST_OF_A_LASTING_COUNTER * self.growth()
    }

    /// How many of the `room` IDs that a counter has left to skip.
    pub(super) fn skip(self, room: u64, is_of_a_period: bool) -> u64 {
        let share = if is_of_a_period {
            self.share_of_a_period()
        } else {
            self.share_of_a_lasting_counter()
        };
        self.ids().min((room as f64 * share).ceil() as u64)
    }

    /// It gains the same each time that the elapsed time doubles. A steady rate would either use a
    /// small counter up within days, or hardly move between two restores.
    fn growth(self) -> f64 {
        let scale = |time: Duration| time.as_secs_f64().ln_1p();
        AT_FIRST + (1.0 - AT_FIRST) * (scale(self.elapsed) / scale(TEN_YEARS)).min(1.0)
    }
}

#[test]
fn a_skip_grows_with_the_clock_and_leaves_room() {
    for room in [9999, i32::MAX as u64, i64::MAX as u64] {
        for is_of_a_period in [false, true] {
            let skips = [0, 1, 60, 3600, 86_400, 31_536_000].map(|seconds| {
                Margin::after(Duration::from_secs(seconds)).skip(room, is_of_a_period)
            });
            assert!(skips.is_sorted_by(|earlier, later| earlier < later), "{skips:?}");
            assert!(skips[0] > 0 && Margin::after(Duration::MAX).skip(room, is_of_a_period) < room);
        }
    }
}
