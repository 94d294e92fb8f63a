use std::io::Write;

use anyhow::Context;
use leaf_any::{WitnessedStore, backend::Lag};

use super::{
    bulk::{Verb, for_each_batch},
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
        let Listing { counters, unreadable } = self.prefix.some_counters(&stores.store).await?;
        let Comparison { lags, faults } = compare(pair, &counters).await?;
        // A store that lacks such a key could start it again, so that stays a failure.
        let is_retired = |lag: &Lag| lag.ahead().room() == 0 && lag.behind().is_some();
        let (retired, lags): (Vec<Lag>, Vec<Lag>) = lags.into_iter().partition(is_retired);
        let verb = Verb { doing: "Levelling", done: "levelled" };
        let work = async |batch: &[Lag]| self.level(pair, batch).await;
        let levelled =
            for_each_batch(&lags, |lag| lag.ahead().key(), &stores.store, verb, out, work);
        unreadable.after(levelled.await)?;
        Comparison::check(&faults)?;
        if !retired.is_empty() {
            writeln!(
                out,
                "{} key(s) left alone, since they are retired or used up in one store",
                retired.len()
            )?;
        }
        Ok(writeln!(out, "{} key(s) compared, and {} differed", counters.len(), lags.len())?)
    }

    async fn level(&self, pair: &WitnessedStore, lags: &[Lag]) -> Vec<anyhow::Result<String>> {
        let (results, outcome) = match self.dry_run {
            true => (lags.iter().map(Lag::check_copyable).collect(), "would be levelled"),
            false => (pair.sync(lags).await, "levelled"),
        };
        let line = |(lag, result): (&Lag, leaf_any::Result<()>)| {
            result?;
            Ok(format!("{}: {outcome}: {}", lag.ahead().key(), describe(lag)))
        };
        lags.iter().zip(results).map(line).collect()
    }
}
