//! Why a caller's time ran out.

use std::time::Duration;

use tokio::time::Instant;

use super::{schedule::Schedule, tuning::SKIPS_THAT_SHOW_A_LOCK};
use crate::{Error, ErrorKind, Key, error::Facts};

/// A wait that has ended with no answer.
pub(crate) struct Wait<'a> {
    pub key: &'a Key,
    /// What the caller wanted of the key, such as "IDs".
    pub wanted: &'static str,
    pub time: Duration,
    /// The error of the key's own last try, if that failed.
    pub last_error: Option<Error>,
}

impl Wait<'_> {
    pub(super) fn explain(self, schedule: &Schedule, now: Instant) -> Error {
        let Self { key, wanted, time, last_error } = self;
        let timed_out = |reason: String, facts: Facts| {
            let message = format!("waited {time:?} for {wanted} of key {key:?}: {reason}");
            Error::new(ErrorKind::TimedOut, message).about(key.as_str(), facts)
        };
        let wait = now.checked_sub(time).unwrap_or(now)..now;
        let was_crowded = schedule.crowded_at.is_some_and(|at| at >= wait.start);
        let is_locked = schedule.skips(key) >= if was_crowded { SKIPS_THAT_SHOW_A_LOCK } else { 1 };

        let outage = schedule.health.error_during(&wait).cloned();
        match outage.or(last_error).or_else(|| is_locked.then(|| Error::busy(key))) {
            Some(cause) => {
                let facts = if cause.is_busy() { Facts::Busy } else { Facts::None };
                timed_out(cause.to_string(), facts).with_source(cause)
            }
            None if was_crowded => {
                let reason = format!(
                    "the allocator is overloaded: the store answers, but more keys need it than it \
                     can serve in time ({} still wait); try again, open fewer keys at once, or use \
                     larger segments",
                    schedule.lanes.len()
                );
                timed_out(reason, Facts::Overloaded)
            }
            None => {
                let reason = "check that the store answers and the runtime is not blocked";
                timed_out(reason.to_owned(), Facts::None)
            }
        }
    }
}
