use std::io::Write;

use anyhow::{anyhow, bail, ensure};
use leaf_any::{
    ErrorKind, WitnessedStore,
    backend::{Change, Counter, Request, Reservation, Side, StoreQueue},
};

use super::{
    bulk::{BUFFERS_NOTE, Verb, for_each_key},
    lags::{Comparison, compare, describe},
    selection::Selection,
};
use crate::{
    complaint,
    connect::Urls,
    store::{Listing, skip},
};

#[derive(clap::Args)]
#[command(
    after_help = "A witness is never retired. It is only checked to have caught up on each key."
)]
pub struct Retire {
    #[command(flatten)]
    selection: Selection,
    /// Confirm it, since it cannot be undone
    #[arg(long)]
    yes: bool,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Retire {
    pub async fn run(self, urls: &Urls, out: &mut impl Write) -> anyhow::Result<()> {
        let stores = urls.connect().await?;
        // In a move the witness is the new store, which a forgotten LEAF_WITNESS must not ruin.
        let store = match &stores.pair {
            Some(pair) => pair.queue(Side::Primary).clone(),
            None => stores.queue(),
        };
        let name = urls.primary_name()?;
        let Listing { mut counters, unreadable } = self.selection.counters(&store).await?;
        let keys = format!("{} key(s) in {name}", counters.len());
        ensure!(
            self.yes || self.dry_run,
            "retiring {keys} cannot be undone: add --yes, or --dry-run to see which they are"
        );
        if let Some(pair) = &stores.pair {
            check_witness_is_level(pair, &counters).await?;
            if !self.dry_run {
                check_witness_is_another_store(pair, &mut counters).await?;
            }
        }
        let verb = Verb { doing: "Retiring", done: "retired" };
        let work = async |counter: &Counter| self.retire(&store, counter).await;
        unreadable.after(for_each_key(&counters, Counter::key, verb, out, work).await)?;
        if self.dry_run {
            complaint::say(&format!("{keys} would be retired"));
        } else {
            complaint::say(&format!("{keys} are retired; {BUFFERS_NOTE}"));
        }
        Ok(())
    }

    async fn retire(&self, store: &StoreQueue, counter: &Counter) -> anyhow::Result<String> {
        let key = counter.key();
        let next_id = counter.next_id();
        if counter.room() == 0 {
            return Ok(format!("{key}: already retired"));
        }
        if self.dry_run {
            return Ok(format!("{key}: would be retired, and its next ID is {next_id}"));
        }
        // Reserving all that is left comes in batches, but is refused if the counter has moved
        // since it was listed, or if a service has a lower ceiling for it.
        let answer = match skip(store, Request::new(key.clone(), counter.room())).await {
            // A service refuses to use up a series in this way.
            Err(error) if error.kind() == ErrorKind::InvalidInput => Reservation::short(0),
            answer => answer?,
        };
        if answer.range().is_none_or(|range| range.end <= counter.ceiling()) {
            let has_moved = store.get(key).await?.is_none_or(|now| now.next_id() != next_id);
            // Twice, since raising can give a MongoDB counter a wider type, and with it a higher limit.
            let mut ceiling = counter.ceiling();
            for _ in 0..2 {
                let change = Change::default().with_next_id(ceiling + 1);
                ceiling = store.update(key, &change).await?.ceiling();
            }
            if has_moved {
                return Ok(format!(
                    "{key}: retired, but something was still reserving from it, above {next_id}"
                ));
            }
        }
        Ok(format!("{key}: retired, and its next ID was {next_id}"))
    }
}

/// Every key is checked before any is retired, since the two URLs may have been swapped.
async fn check_witness_is_level(pair: &WitnessedStore, counters: &[Counter]) -> anyhow::Result<()> {
    let Comparison { mut lags, faults } = compare(pair, counters).await?;
    Comparison::check(&faults)?;
    lags.retain(|lag| lag.side_behind() == Side::Witness && lag.ahead().room() > 0);
    let Some(first) = lags.first() else { return Ok(()) };
    bail!(
        "nothing was retired, because the witness is behind on {} key(s), such as {:?} ({}): \
         if it is paused, resume it; in a move, check that --store is the old store and --witness \
         the new one, that no process uses the old one alone, and only then run `leaf sync`",
        lags.len(),
        first.ahead().key(),
        describe(first)
    )
}

/// A proxy, a socket or a replica can lead to the primary under another URL, and then the only copy
/// would be retired. The check skips an ID of one of the `counters`, and reads that one again.
async fn check_witness_is_another_store(
    pair: &WitnessedStore,
    counters: &mut [Counter],
) -> anyhow::Result<()> {
    let roomiest = counters.iter_mut().rev().max_by_key(|counter| counter.room());
    let Some(counter) = roomiest.filter(|counter| counter.room() > 0) else { return Ok(()) };
    let key = counter.key().clone();
    let refusal = |why: String| anyhow!("nothing was retired, because {why}");
    let write = pair.queue(Side::Witness).try_writing().await;
    write.map_err(|error| refusal(format!("the witness takes no writes: {error}")))?;
    pair.check_distinct(&key).await.map_err(|error| refusal(error.to_string()))?;
    if let Some(now) = pair.queue(Side::Primary).get(&key).await? {
        *counter = now;
    }
    Ok(())
}
