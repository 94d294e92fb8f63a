use std::io::Write;

use anyhow::{anyhow, bail, ensure};
use clap::ArgGroup;
use leaf_any::{
    Error, Key,
    backend::{Change, Counter},
};

use crate::{
    args::{Ceiling, up_to},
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
            // Not read first, so that this can mend a counter that is negative.
            (Some(key), Some(_)) => vec![Counter::new(key.clone(), 0)],
            (Some(key), None) => {
                vec![store.get(key).await?.ok_or_else(|| Error::unknown_key(key))?]
            }
            (None, _) => all_counters(&store).await?,
        };
        ensure!(!counters.is_empty(), "the store has no keys: check its URL and layout");
        let (mut printed, mut faults) = (Ok(()), Vec::<anyhow::Error>::new());
        // Neither a closed pipe nor one key's failure may leave the other keys low.
        for counter in &counters {
            match self.raise(&store, counter).await {
                Ok(next_id) => {
                    let key = counter.key();
                    printed = printed.and(writeln!(out, "{key}: the next ID is {next_id}"));
                }
                Err(error) if error.downcast_ref().is_some_and(Error::is_retryable) => {
                    bail!("only the keys above were raised: {error}")
                }
                Err(error) => faults.push(error),
            }
        }
        match &faults[..] {
            [] => Ok(printed?),
            [first, ..] => {
                bail!("{} of {} key(s) not raised: {first}", faults.len(), counters.len())
            }
        }
    }

    async fn raise(&self, store: &Store, counter: &Counter) -> anyhow::Result<i64> {
        let (key, ceiling) = (counter.key(), counter.ceiling().min(self.ceiling.get()));
        let target = self.to.or_else(|| counter.next_id().checked_add(self.by?));
        // A counter is never lowered, so this would use the key up for good.
        let target = target.filter(|target| *target <= ceiling);
        let target =
            target.ok_or_else(|| anyhow!("key {key:?} would pass its ceiling, {ceiling}"))?;
        Ok(store.update(key, &Change::default().with_next_id(target)).await?.next_id())
    }
}
