use std::{io::Write, slice};

use anyhow::Context;
use leaf_any::{
    WitnessedStore,
    backend::{Lag, only_result},
};

use super::{
    bulk::{Verb, for_each_key},
    lags::{Comparison, compare, describe},
    selection::Prefix,
};
use crate::{connect::Stores, store::Listing};

pub const NEEDS_WITNESS: &str =
    "sync levels a store with its witness: give --witness or LEAF_WITNESS";

#[derive(clap::Args)]
pub struct Sync {
    #[command(flatten)]
    prefix: Prefix,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Sync {
    pub async fn run(self, stores: Stores, out: &mut impl Write) -> anyhow::Result<()> {
        let pair = stores.pair.as_ref().context(NEEDS_WITNESS)?;
        let Listing { counters, unreadable } = self.prefix.some_counters(&stores.queue()).await?;
        let Comparison { lags, faults } = compare(pair, &counters).await?;
        // A store that lacks such a key could start it again, so that stays a failure.
        let is_retired = |lag: &Lag| lag.ahead().room() == 0 && lag.behind().is_some();
        let (retired, lags): (Vec<Lag>, Vec<Lag>) = lags.into_iter().partition(is_retired);
        let verb = Verb { doing: "Levelling", done: "levelled" };
        let work = async |lag: &Lag| self.level(pair, lag).await;
        unreadable.after(for_each_key(&lags, Lag::key, verb, out, work).await)?;
        Comparison::check(&faults)?;
        if !self.dry_run
            && self.prefix.is_everything()
            && let Some(side) = pair.level_after_a_loss().await?
        {
            writeln!(out, "{side} had been set back, and its mark is renewed")?;
        }
        if !retired.is_empty() {
            writeln!(
                out,
                "{} key(s) left alone, since they are retired or used up in one store",
                retired.len()
            )?;
        }
        Ok(writeln!(out, "{} key(s) compared, and {} differed", counters.len(), lags.len())?)
    }

    async fn level(&self, pair: &WitnessedStore, lag: &Lag) -> anyhow::Result<String> {
        let outcome = if self.dry_run {
            lag.check_copyable()?;
            "would be levelled"
        } else {
            only_result(Ok(pair.sync(slice::from_ref(lag)).await))?;
            "levelled"
        };
        Ok(format!("{}: {outcome}: {}", lag.key(), describe(lag)))
    }
}
