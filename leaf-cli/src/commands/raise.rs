use std::io::Write;

use anyhow::{anyhow, ensure};
use clap::ArgGroup;
use leaf_any::{
    Error, Key,
    backend::{Change, Counter},
};

use crate::{
    args::up_to,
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
}

impl Raise {
    pub async fn run(self, store: Store, out: &mut impl Write) -> anyhow::Result<()> {
        let counters = match &self.key {
            Some(key) => vec![store.get(key).await?.ok_or_else(|| Error::unknown_key(key))?],
            None => all_counters(&store).await?,
        };
        ensure!(!counters.is_empty(), "the store has no keys: check its URL and layout");
        let targets = counters.iter().map(|counter| self.target(counter));
        let targets: Vec<i64> = targets.collect::<anyhow::Result<_>>()?;
        let mut printed = Ok(());
        for (done, (before, target)) in counters.iter().zip(targets).enumerate() {
            let key = before.key();
            let after = store.update(key, &Change::default().with_next_id(target)).await;
            let after = after.map_err(|error| anyhow!("after raising {done} keys: {error}"))?;
            // A closed pipe must not leave the other keys low.
            printed = printed
                .and_then(|()| writeln!(out, "{key}: {} -> {}", before.next_id(), after.next_id()));
        }
        Ok(printed?)
    }

    fn target(&self, counter: &Counter) -> anyhow::Result<i64> {
        let target = self.to.or_else(|| counter.next_id().checked_add(self.by?));
        target.filter(|target| target - 1 <= counter.ceiling()).ok_or_else(|| {
            let (key, room) = (counter.key(), counter.room());
            anyhow!("nothing was raised, because key {key:?} has only {room} IDs left")
        })
    }
}
