//! Getting a batch past documents that a transaction holds.
//!
//! MongoDB cannot skip one: the whole command waits there until its time is up. But a read
//! then shows where it stopped. So the rest is sent again with less patience, and later batches leave
//! that key out for a while.

use std::time::{Duration, Instant};

use leaf_core::{Key, Result};
use leaf_driver::Memo;

use crate::{
    connection::Mongo,
    write::{Summary, Write},
};

/// What became of one write of a batch.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Outcome {
    Confirmed,
    /// It changed nothing, as when another client's write came first.
    Refused,
    /// It met a lock, or may have been made.
    Unconfirmed,
}

impl Outcome {
    fn of(has_failed: bool) -> Self {
        if has_failed { Self::Refused } else { Self::Confirmed }
    }
}

/// The time for a write that may meet a lock, and that other keys wait for.
pub(crate) fn short_limit(timeout: Duration) -> Duration {
    leaf_driver::TimeShare::BATCH_AFTER_A_LOCK.of(timeout)
}

/// Until when each key is left out of batches.
#[derive(Default)]
pub(crate) struct Locks(Memo<Instant>);

impl Locks {
    pub fn may_be_held(&self, key: &Key) -> bool {
        self.0.get(key).is_some_and(|until| Instant::now() < until)
    }

    fn note_held(&self, key: &Key, timeout: Duration) {
        self.0.set(key, Some(Instant::now() + 2 * timeout));
    }

    /// Makes each key's write, and says what became of it. `count_changed` says
    /// how many of the documents from an index on have changed, up to the first that has not.
    pub async fn write_around<F: Future<Output = Option<usize>>>(
        &self,
        mongo: &Mongo,
        keys: &[Key],
        writes: &[Write],
        count_changed: impl Fn(usize) -> F,
    ) -> Result<Vec<Outcome>> {
        let started = Instant::now();
        let timeout = mongo.config.timeout();
        let (long, short) = (leaf_driver::TimeShare::BATCH.of(timeout), short_limit(timeout));
        let mut outcomes = vec![Outcome::Unconfirmed; writes.len()];
        let mut first = 0;
        let mut time_limit = long;
        while first < writes.len() && started.elapsed() < timeout {
            match Write::run_all(&writes[first..], mongo, time_limit).await {
                Ok(Summary::Finished { failed, .. }) => {
                    for (index, outcome) in outcomes[first..].iter_mut().enumerate() {
                        *outcome = Outcome::of(failed.contains(&index));
                    }
                    break;
                }
                Ok(Summary::TimeIsUp) => {
                    let Some(changed) = count_changed(first).await else { break };
                    let suspect = first + changed;
                    // A server that is merely slow also stops somewhere, so try that write alone.
                    match Write::run_all(&writes[suspect..=suspect], mongo, short).await {
                        Ok(Summary::TimeIsUp) => {
                            self.note_held(&keys[suspect], timeout);
                            time_limit = short;
                        }
                        Ok(Summary::Finished { failed, .. }) => {
                            outcomes[suspect] = Outcome::of(!failed.is_empty());
                            time_limit = long;
                        }
                        Err(_) | Ok(Summary::Unclear) => break,
                    }
                    first = suspect + 1;
                }
                Err(error) if first == 0 => return Err(error),
                // The short limit may not have been enough for the replicas.
                Err(_) | Ok(Summary::Unclear) => break,
            }
        }
        Ok(outcomes)
    }
}
