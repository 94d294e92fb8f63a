//! Changing many keys, a batch at a time, with a line for each.

use std::{
    io::{self, Write},
    time::Duration,
};

use anyhow::{anyhow, bail};
use futures_util::future::join_all;
use leaf_any::{
    Error, Key, Result,
    backend::{Counter, Request, Reservation},
};

use crate::{progress::Progress, store::Store};

const PAUSE_FOR_LOCKS: Duration = Duration::from_secs(1);
/// Each can last as long as the store's timeout.
const MAX_LOCK_WAITS: usize = 5;

pub const BUFFERS_NOTE: &str = "running processes go on issuing the IDs that they have buffered: to \
                                drop those, restart them, call `Sequence::discard`, or use a service's \
                                route /v1/keys/KEY/discard";

/// What is done to keys, as in "Raising" and "raised".
pub struct Verb {
    pub doing: &'static str,
    pub done: &'static str,
}

/// What has become of the keys so far.
struct Tally<'a, T, W> {
    out: &'a mut W,
    progress: Progress,
    printed: io::Result<()>,
    faults: Vec<(T, anyhow::Error)>,
    locked: Vec<(T, anyhow::Error)>,
}

/// Runs `work` on each batch of the `items`, and prints the line that it gives for each.
///
/// Neither a closed pipe nor one key's failure keeps it from the other keys. Locked keys are left
/// for the end, and every key that fails is named.
pub async fn for_each_batch<T: Clone>(
    items: &[T],
    key_of: fn(&T) -> &Key,
    store: &Store,
    verb: Verb,
    out: &mut impl Write,
    work: impl AsyncFn(&[T]) -> Vec<anyhow::Result<String>>,
) -> anyhow::Result<()> {
    let (progress, limits) = (Progress::new(verb.doing, Some(items.len())), store.limits());
    let mut tally =
        Tally { out, progress, printed: Ok(()), faults: Vec::new(), locked: Vec::new() };
    let batch_keys = limits.max_batch_keys().max(limits.max_calls());
    let mut run = async || {
        for batch in items.chunks(batch_keys) {
            tally.take_in(batch, work(batch).await)?;
        }
        if tally.locked.len() > 1 {
            tokio::time::sleep(PAUSE_FOR_LOCKS).await;
            for batch in tally.take_locked().chunks(batch_keys) {
                tally.take_in(batch, work(batch).await)?;
            }
        }
        // Alone, a key waits for its lock, which would take too long for many.
        if items.len() > 1 && tally.locked.len() <= MAX_LOCK_WAITS * limits.max_calls() {
            for group in tally.take_locked().chunks(limits.max_calls()) {
                let outcomes = join_all(group.chunks(1).map(|one| work(one))).await;
                tally.take_in(group, outcomes.into_iter().flatten().collect())?;
            }
        }
        anyhow::Ok(())
    };
    let ended = run().await;
    let Tally { progress, printed, mut faults, locked, .. } = tally;
    drop(progress);
    faults.extend(locked);
    ended.map_err(|error| anyhow!("only the keys above are known to be {}: {error}", verb.done))?;
    let Some(((item, first), others)) = faults.split_first() else { return Ok(printed?) };
    // A server's own error does not say which key it met.
    let name = format!("{:?}", key_of(item));
    let first = if first.to_string().contains(&name) {
        first.to_string()
    } else {
        format!("key {name}: {first}")
    };
    let names = Vec::from_iter(others.iter().map(|(item, _)| format!("{:?}", key_of(item))));
    let rest = if names.is_empty() {
        String::new()
    } else {
        format!("; the rest are {}", names.join(", "))
    };
    bail!("{} of {} key(s) not {}: {first}{rest}", faults.len(), items.len(), verb.done)
}

impl<T: Clone, W: Write> Tally<'_, T, W> {
    /// Fails if the store is away.
    fn take_in(
        &mut self,
        batch: &[T],
        outcomes: Vec<anyhow::Result<String>>,
    ) -> anyhow::Result<()> {
        let (mut lines, mut ended, locked_before) = (String::new(), Ok(()), self.locked.len());
        for (item, outcome) in batch.iter().zip(outcomes) {
            match outcome {
                Ok(line) => lines.extend([&line, "\n"]),
                Err(error) if error.downcast_ref().is_some_and(Error::is_busy) => {
                    self.locked.push((item.clone(), error))
                }
                Err(error) if error.downcast_ref().is_some_and(Error::is_retryable) => {
                    ended = Err(error)
                }
                Err(error) => self.faults.push((item.clone(), error)),
            }
        }
        if self.printed.is_ok() {
            let out = &mut self.out;
            self.printed = self
                .progress
                .suspend(|| out.write_all(lines.as_bytes()).and_then(|()| out.flush()));
        }
        self.progress.add(batch.len() - (self.locked.len() - locked_before));
        ended
    }

    fn take_locked(&mut self) -> Vec<T> {
        self.locked.drain(..).map(|(item, _)| item).collect()
    }
}

pub fn keys_of(counters: &[Counter]) -> Vec<Key> {
    counters.iter().map(|counter| counter.key().clone()).collect()
}

/// Moves counters forward by reserving IDs and issuing none, which is atomic and comes in batches.
pub async fn skip_ids(store: &Store, requests: &[Request]) -> Vec<Result<Reservation>> {
    let answers = match requests {
        [only] => Ok(vec![store.reserve(only).await]),
        _ => store.reserve_many(requests).await,
    };
    answers.unwrap_or_else(|error| vec![Err(error); requests.len()])
}
