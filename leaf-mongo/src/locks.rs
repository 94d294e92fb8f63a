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

/// Until when each key is left out of batches.
#[derive(Default)]
pub(crate) struct Locks(Memo<Instant>);

impl Locks {
    pub fn may_be_held(&self, key: &Key) -> bool {
        self.0.get(key).is_some_and(|until| Instant::now() < until)
    }

    /// Makes each key's write, and says of each whether it was confirmed. `count_changed` says
    /// how many of the documents from an index on have changed, up to the first that has not.
    pub async fn write_around<F: Future<Output = Option<usize>>>(
        &self,
        mongo: &Mongo,
        keys: &[Key],
        writes: &[Write],
        count_changed: impl Fn(usize) -> F,
    ) -> Result<Vec<bool>> {
        let (timeout, started) = (mongo.config.timeout(), Instant::now());
        let mut confirmed = vec![false; writes.len()];
        let (long, short): (Duration, Duration) = (timeout / 3, timeout / 30);
        let (mut first, mut time_limit) = (0usize, long);
        while first < writes.len() && started.elapsed() < timeout {
            match Write::run_all(&writes[first..], mongo, time_limit).await {
                Ok(Summary::Finished { failed, .. }) => {
                    confirmed[first..]
                        .iter_mut()
                        .enumerate()
                        .for_each(|(at, it)| *it = !failed.contains(&at));
                    break;
                }
                Ok(Summary::TimeIsUp) => {
                    let Some(changed) = count_changed(first).await else { break };
                    let suspect = first + changed;
                    // A server that is merely slow also stops somewhere, so try that write alone.
                    match Write::run_all(&writes[suspect..=suspect], mongo, short).await {
                        Ok(Summary::TimeIsUp) => {
                            self.0.set(&keys[suspect], Some(Instant::now() + 2 * timeout));
                            time_limit = short;
                        }
                        Ok(Summary::Finished { failed, .. }) => {
                            confirmed[suspect] = failed.is_empty();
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
        Ok(confirmed)
    }
}
