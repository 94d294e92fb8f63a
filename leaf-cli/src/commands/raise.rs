use std::io::Write;

use anyhow::anyhow;
use clap::ArgGroup;
use leaf_any::{
    Error, Key,
    backend::{Change, Counter, Request, SeriesWidth, SeriesWidths, SnowflakeKey, StoreQueue},
};

use super::{
    bulk::{BUFFERS_NOTE, Verb, for_each_key},
    selection::Selection,
};
use crate::{
    complaint,
    store::{Listing, skip},
    values::{Ceiling, up_to},
};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
#[command(group = ArgGroup::new("how").args(["to", "by"]).required(true))]
pub struct Raise {
    #[command(flatten)]
    selection: Selection,
    /// Make the next free ID at least this; a higher counter stays as it is
    #[arg(long, value_name = "N", value_parser = up_to(i64::MAX), conflicts_with_all = ["all", "prefix"])]
    to: Option<i64>,
    /// Skip this many IDs
    #[arg(long, value_name = "N", value_parser = up_to(i64::MAX))]
    by: Option<i64>,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    ceiling: Ceiling,
}

impl Raise {
    pub async fn run(self, store: StoreQueue, out: &mut impl Write) -> anyhow::Result<()> {
        if let (Some(key), Some(target)) = (&self.selection.key, self.to) {
            let line = self.report(key, self.raise_to(&store, key, target).await?);
            writeln!(out, "{line}")?;
        } else {
            let Listing { mut counters, unreadable } = self.selection.counters(&store).await?;
            let holds_ids = |counter: &Counter| {
                !counter.is_retired() && SnowflakeKey::of(counter.key()).is_none()
            };
            counters.retain(|counter| self.selection.key.is_some() || holds_ids(counter));
            let widths = self.selection.widths(&store, &counters).await?;
            let verb = Verb { doing: "Raising", done: "raised" };
            let work = async |counter: &Counter| self.raise_by(&store, counter, &widths).await;
            unreadable.after(for_each_key(&counters, Counter::key, verb, out, work).await)?;
        }
        if !self.dry_run {
            out.flush()?;
            complaint::say(BUFFERS_NOTE);
        }
        Ok(())
    }

    /// Gives the next free ID. The counter is not read first, so that this can mend a broken one.
    async fn raise_to(&self, store: &StoreQueue, key: &Key, target: i64) -> anyhow::Result<i64> {
        let ceiling = self.ceiling.get();
        let change = Change::default().with_next_id(target);
        if target > ceiling {
            return Err(past_ceiling(key, ceiling));
        }
        if let Some(series) = SeriesWidth::of_key(store, key).await? {
            series.check(key, target)?;
        }
        if !self.dry_run {
            return Ok(store.update(key, &change).await?.next_id());
        }
        let counter = store.get(key).await?.ok_or_else(|| Error::unknown_key(key))?;
        if target - 1 > counter.ceiling() {
            return Err(past_ceiling(key, counter.ceiling()));
        }
        Ok(change.applied_to(counter).next_id())
    }

    /// Reserves the IDs and issues none of them, which is atomic and comes in batches.
    async fn raise_by(
        &self,
        store: &StoreQueue,
        counter: &Counter,
        widths: &SeriesWidths,
    ) -> anyhow::Result<String> {
        let key = counter.key();
        let count = self.by.unwrap_or_default().cast_unsigned();
        let series = widths.of_key(key);
        let width = series.and_then(SeriesWidth::ceiling).unwrap_or(i64::MAX);
        let ceiling = counter.ceiling().min(self.ceiling.get()).min(width);
        // The ceiling itself stays free.
        let request = Request::new(key.clone(), count).with_ceiling(ceiling - 1);
        let expected = request.try_against(counter)?;
        let answer = if self.dry_run { expected.clone() } else { skip(store, request).await? };
        match answer.range() {
            Some(range) => Ok(self.report(key, range.end)),
            // A service can have a lower ceiling than the one that was asked for.
            None if expected.range().is_some() => {
                Err(anyhow!("key {key:?} would pass its ceiling: {} IDs are left", answer.left()))
            }
            None => match series.filter(|_| ceiling == width) {
                Some(series) => Err(series.refusal(key).into()),
                None => Err(past_ceiling(key, ceiling)),
            },
        }
    }

    fn report(&self, key: &Key, next_id: i64) -> String {
        format!("{key}: the next ID {} {next_id}", if self.dry_run { "would be" } else { "is" })
    }
}

/// A counter is never lowered, so this would use the key up for good.
fn past_ceiling(key: &Key, ceiling: i64) -> anyhow::Error {
    anyhow!("key {key:?} would pass its ceiling, {ceiling}")
}
