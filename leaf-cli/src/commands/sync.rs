use std::io::Write;

use anyhow::Context;
use leaf_any::{
    WitnessedStore,
    backend::{Counter, Lag},
};

use super::{
    bulk::{Verb, for_each_batch, keys_of},
    selection::Prefix,
};
use crate::{connect::Stores, progress::Progress};

/// Each comparison that finds a difference waits half a second, so they are large.
const KEYS_PER_COMPARISON: usize = 20_000;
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
        let counters = self.prefix.some_counters(&stores.store).await?;
        let lags = find_lags(pair, &counters).await?;
        let verb = Verb { doing: "Levelling", done: "levelled" };
        let work = async |batch: &[Lag]| self.level(pair, batch).await;
        for_each_batch(&lags, |lag| lag.ahead().key(), &stores.store, verb, out, work).await?;
        Ok(writeln!(out, "{} key(s) compared, and {} differed", counters.len(), lags.len())?)
    }

    async fn level(&self, pair: &WitnessedStore, lags: &[Lag]) -> Vec<anyhow::Result<String>> {
        let (results, outcome) = match self.dry_run {
            true => (lags.iter().map(Lag::check_room).collect(), "would be levelled"),
            false => (pair.level(lags).await, "levelled"),
        };
        let line = |(lag, result): (&Lag, leaf_any::Result<()>)| {
            let key = lag.ahead().key();
            // A store that lacks the key could start it again, so that stays a failure.
            if lag.ahead().room() == 0 && lag.behind().is_some() {
                return Ok(format!("{key}: left alone, since one store has it retired or used up"));
            }
            result?;
            Ok(format!("{key}: {outcome}: {}", describe(lag)))
        };
        lags.iter().zip(results).map(line).collect()
    }
}

pub async fn find_lags(pair: &WitnessedStore, counters: &[Counter]) -> leaf_any::Result<Vec<Lag>> {
    let (mut lags, progress) =
        (Vec::<Lag>::new(), Progress::new("Comparing", Some(counters.len())));
    for batch in counters.chunks(KEYS_PER_COMPARISON) {
        for lag in pair.lags(&keys_of(batch)).await {
            lags.extend(lag?);
        }
        progress.add(batch.len());
    }
    Ok(lags)
}

pub fn describe(lag: &Lag) -> String {
    let (side, ahead) = (lag.side(), lag.ahead().next_id());
    match lag.behind() {
        Some(behind) => format!("{side} had {}, and the other store {ahead}", behind.next_id()),
        None => format!("{side} had no such key, and the other store {ahead}"),
    }
}
