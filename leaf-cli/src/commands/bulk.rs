//! Changing many keys, a batch at a time, with a line for each.

use std::io::Write;

use anyhow::bail;
use leaf_any::{
    Error, Key, Result,
    backend::{Counter, Request, Reservation},
};

use crate::{progress::Progress, store::Store};

pub const BUFFERS_NOTE: &str = "running processes go on issuing the IDs that they have buffered: to \
                                drop those, restart them or call `Sequence::discard`";

/// What is done to keys, as in "Raising" and "raised".
pub struct Verb {
    pub doing: &'static str,
    pub done: &'static str,
}

/// Runs `work` on each batch of the `items`, and prints the line that it gives for each.
///
/// Neither a closed pipe nor one key's failure keeps it from the other keys.
pub async fn for_each_batch<T>(
    items: &[T],
    store: &Store,
    verb: Verb,
    out: &mut impl Write,
    work: impl AsyncFn(&[T]) -> Vec<anyhow::Result<String>>,
) -> anyhow::Result<()> {
    let (mut printed, mut faults) = (Ok(()), Vec::<anyhow::Error>::new());
    let (progress, limits) = (Progress::new(verb.doing, Some(items.len())), store.limits());
    for batch in items.chunks(limits.batch_keys().max(limits.calls())) {
        let (mut lines, failed_before) = (String::new(), faults.len());
        for outcome in work(batch).await {
            match outcome {
                Ok(line) => lines.extend([&line, "\n"]),
                Err(error) => faults.push(error),
            }
        }
        printed = printed
            .and(progress.suspend(|| out.write_all(lines.as_bytes()).and_then(|()| out.flush())));
        let is_away = |error: &Error| error.is_retryable() && !error.is_busy();
        if let Some(error) =
            faults[failed_before..].iter().find(|it| it.downcast_ref().is_some_and(is_away))
        {
            bail!("only the keys above are known to be {}: {error}", verb.done);
        }
        progress.add(batch.len());
    }
    match &faults[..] {
        [] => Ok(printed?),
        [first, ..] => {
            bail!("{} of {} key(s) not {}: {first}", faults.len(), items.len(), verb.done)
        }
    }
}

pub fn keys_of(counters: &[Counter]) -> Vec<Key> {
    counters.iter().map(|counter| counter.key().clone()).collect()
}

/// Moves counters forward by reserving IDs and issuing none, which is atomic and comes in batches.
pub async fn skip_ids(store: &Store, requests: &[Request]) -> Vec<Result<Reservation>> {
    let answers = store.reserve_many(requests).await;
    let mut answers = answers.unwrap_or_else(|error| vec![Err(error); requests.len()]);
    for (request, answer) in requests.iter().zip(&mut answers) {
        if answer.as_ref().is_err_and(Error::is_busy) {
            // By itself, a reservation waits for the lock.
            *answer = store.reserve(request).await;
        }
    }
    answers
}
