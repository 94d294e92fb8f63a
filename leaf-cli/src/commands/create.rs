use std::io::Write;

use leaf_any::{
    Error, Key, MAX_ID, NewKey,
    backend::{SeriesWidth, StoreQueue},
};

use crate::values::{self, MAX_STEP, up_to};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Create {
    #[arg(value_parser = values::key)]
    key: Key,
    /// The first ID
    #[arg(long, value_name = "N", value_parser = up_to(MAX_ID))]
    #[arg(default_value_t = NewKey::default().first_id())]
    start: i64,
    /// The least that a process reserves at a time
    #[arg(long, value_name = "N", value_parser = up_to(MAX_STEP))]
    #[arg(default_value_t = NewKey::default().step())]
    step: i64,
    /// A note for people
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
}

impl Create {
    pub async fn run(self, store: StoreQueue, out: &mut impl Write) -> anyhow::Result<()> {
        let Self { key, start, step, description } = self;
        let mut new = NewKey::default().with_first_id(start).with_step(step);
        if let Some(description) = description {
            new = new.with_description(description);
        }
        if start > 1 {
            check_against_a_series(&store, &key, start).await?;
        }
        let is_new = match store.create(&key, &new).await {
            // A lost key must be made again before the store is recovered, or a process may be first.
            Err(error) if error.is_history_change() && start > 1 => {
                store.create(&key, &new.ignoring_history()).await?
            }
            is_new => is_new?,
        };
        if is_new {
            return Ok(writeln!(out, "{key}: created, and the next ID is {start}")?);
        }
        let next_id = store.get(&key).await?.ok_or_else(|| Error::unknown_key(&key))?.next_id();
        // Success would tell a script that no ID below `start` can come.
        anyhow::ensure!(
            next_id.max(1) >= start,
            "key {key:?} exists, and its next ID is {next_id}: use `leaf raise {key:?} --to {start}`"
        );
        Ok(writeln!(out, "{key}: exists and is unchanged, and the next ID is {next_id}")?)
    }
}

async fn check_against_a_series(store: &StoreQueue, key: &Key, start: i64) -> anyhow::Result<()> {
    if let Some(series) = SeriesWidth::of_key(store, key).await? {
        series.check(key, start)?;
    }
    let is_meant_for = |series: SeriesWidth| series.restarts() && series.ceiling() >= Some(start);
    anyhow::ensure!(
        !SeriesWidth::named(store, key.as_str()).await?.is_some_and(is_meant_for),
        "the series {key:?} has a counter for each period, and would not use this key: start its \
         current period with `leaf number --start {start}`"
    );
    Ok(())
}
