//! The queue's times and shares.

use std::time::Duration;

use crate::backend::backoff;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// A store with no timeout of its own gets at least this long for a call, however soon the caller
/// leaves. Otherwise a slow store could never fill a buffer.
pub(super) const MIN_CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// The longest that any caller may wait, which keeps sums of times from overflowing.
pub(crate) const MAX_TIMEOUT: Duration = Duration::from_hours(24);
/// How long a call waits for a store that is away, unless it is a buffer's refill.
pub(super) const OUTAGE_PATIENCE: Duration = Duration::from_secs(5);
/// How long batches may go on finding a key locked before its caller is told.
pub(super) const LOCK_PATIENCE: Duration = Duration::from_secs(3);
/// The same for a caller who waits for no lock. It outlasts another client's batch.
pub(super) const BRIEF_LOCK_PATIENCE: Duration = Duration::from_millis(30);
/// In a crowd a key has few tries, and may have lost those to other processes in plain races.
pub(super) const SKIPS_THAT_SHOW_A_LOCK: u32 = 5;
/// A lane that has been passed over this often goes next.
pub(super) const MAX_PASSES: u32 = 3;
/// A store that keeps coming and going must not fill the log.
pub(super) const WARNING_INTERVAL: Duration = Duration::from_secs(5);

/// How long a key, or the store, is left alone after this many failures in a row.
pub(crate) fn pause_after(failures: u32) -> Duration {
    backoff(failures, FIRST_PAUSE, LONGEST_PAUSE)
}
