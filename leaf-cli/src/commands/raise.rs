use std::io::Write;

use anyhow::{anyhow, bail, ensure};
use clap::ArgGroup;
use leaf_any::{
    Error, Key,
    backend::{Change, Counter, Request, Reservation},
};

use crate::{
    args::{Ceiling, up_to},
    progress::Progress,
    store::{Store, all_counters},
};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
#[command(group = ArgGroup::new("which").args(["key", "all"]).required(true))]
#[command(group = ArgGroup::new("how").args(["to", "by"]).required(true))]
pub struct Raise {
    key: Option<Key>,
    /// Raise every key
    #[arg(long, conflicts_with = "to")]
    all: bool,
    /// Make the next free ID at least this; a higher counter stays as it is
    #[arg(long, value_name = "N", value_parser = up_to(i64::MAX))]
    to: Option<i64>,
    /// Skip this many IDs
    #[arg(long, value_name = "N", value_parser = up_to(i64::MAX))]
    by: Option<i64>,
    #[command(flatten)]
    ceiling: Ceiling,
}

impl Raise {
    pub async fn run(self, store: Store, out: &mut impl Write) -> anyhow::Result<()> {
        let counters = match (&self.key, self.to) {
            (Some(key), Some(target)) => return self.raise_to(&store, key, target, out).await,
            (Some(key), None) => {
                vec![store.get(key).await?.ok_or_else(|| Error::unknown_key(key))?]
            }
            (None, _) => all_counters(&store).await?,
        };
        ensure!(!counters.is_empty(), "the store has no keys: check its URL and layout");
        let (mut printed, mut faults) = (Ok(()), Vec::<anyhow::Error>::new());
        let (progress, limits) = (Progress::new("Raising", Some(counters.len())), store.limits());
        // Neither a closed pipe nor one key's failure may leave the other keys low.
        for part in counters.chunks(limits.batch_keys().max(limits.calls())) {
            let (mut lines, failed_before) = (String::new(), faults.len());
            for (counter, raised) in part.iter().zip(self.skip_ids(&store, part).await) {
                match raised {
                    Ok(next_id) => lines += &report(counter.key(), next_id),
                    Err(error) => faults.push(error),
                }
            }
            printed = printed.and(
                progress.suspend(|| out.write_all(lines.as_bytes()).and_then(|()| out.flush())),
            );
            let is_away = |error: &Error| error.is_retryable() && !error.is_busy();
            if let Some(error) =
                faults[failed_before..].iter().find(|it| it.downcast_ref().is_some_and(is_away))
            {
                bail!("only the keys above are known to be raised: {error}");
            }
            progress.add(part.len());
        }
        match &faults[..] {
            [] => Ok(printed?),
            [first, ..] => {
                bail!("{} of {} key(s) not raised: {first}", faults.len(), counters.len())
            }
        }
    }

    /// The counter is not read first, so that this can mend one that is negative.
    async fn raise_to(
        &self,
        store: &Store,
        key: &Key,
        target: i64,
        out: &mut impl Write,
    ) -> anyhow::Result<()> {
        let ceiling = self.ceiling.get();
        if target > ceiling {
            return Err(past_ceiling(key, ceiling));
        }
        let raised = store.update(key, &Change::default().with_next_id(target)).await?;
        Ok(out.write_all(report(key, raised.next_id()).as_bytes())?)
    }

    /// Skipping IDs is reserving them and issuing none. Gives each key's next free ID.
    async fn skip_ids(&self, store: &Store, counters: &[Counter]) -> Vec<anyhow::Result<i64>> {
        let count = self.by.unwrap_or_default().cast_unsigned();
        // The ceiling itself stays free.
        let request = |counter: &Counter| {
            let ceiling = counter.ceiling().min(self.ceiling.get());
            Request::new(counter.key().clone(), count).with_ceiling(ceiling - 1)
        };
        let requests: Vec<Request> = counters.iter().map(request).collect();
        let answers = store.reserve_many(&requests).await;
        let answers = answers.unwrap_or_else(|error| vec![Err(error); requests.len()]);
        let mut raised: Vec<anyhow::Result<i64>> = Vec::new();
        for (request, mut answer) in requests.iter().zip(answers) {
            if answer.as_ref().is_err_and(Error::is_busy) {
                // By itself, a reservation waits for the lock.
                answer = store.reserve(request).await;
            }
            let end = |answer: Reservation| {
                answer
                    .range()
                    .map(|range| range.end)
                    .ok_or_else(|| past_ceiling(request.key(), request.ceiling() + 1))
            };
            raised.push(answer.map_err(anyhow::Error::from).and_then(end));
        }
        raised
    }
}

fn report(key: &Key, next_id: i64) -> String {
    format!("{key}: the next ID is {next_id}\n")
}

/// A counter is never lowered, so this would use the key up for good.
fn past_ceiling(key: &Key, ceiling: i64) -> anyhow::Error {
    anyhow!("key {key:?} would pass its ceiling, {ceiling}")
}
