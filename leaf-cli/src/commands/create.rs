use std::io::Write;

use leaf_any::{Error, Key, MAX_ID, NewKey, backend::StoreQueue};

use crate::values::{MAX_STEP, up_to};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Create {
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
        if store.create(&key, &new).await? {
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
