use std::io::Write;

use anyhow::{bail, ensure};
use leaf_any::{
    WitnessedStore,
    backend::{Change, Counter, Request, Reservation, Side},
};

use super::{
    bulk::{BUFFERS_NOTE, Verb, for_each_batch, skip_ids},
    lags::{Comparison, compare, describe},
    selection::Selection,
};
use crate::{
    complaint,
    connect::{Stores, Urls},
    store::{Listing, Store},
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
        // In a move the witness is the new store, which a forgotten LEAF_WITNESS must not ruin.
        let (Stores { primary: store, pair, .. }, name) =
            (urls.connect().await?, urls.primary_name()?);
        let Listing { counters, unreadable } = self.selection.counters(&store).await?;
        let keys = format!("{} key(s) in {name}", counters.len());
        ensure!(
            self.yes || self.dry_run,
            "retiring {keys} cannot be undone: add --yes, or --dry-run to see which they are"
        );
        if let Some(pair) = &pair {
            check_witness(pair, &counters).await?;
        }
        let (verb, work) =
            (Verb { doing: "Retiring", done: "retired" }, async |batch: &[Counter]| {
                self.retire(&store, batch).await
            });
        unreadable.after(for_each_batch(&counters, Counter::key, &store, verb, out, work).await)?;
        complaint::say(&match self.dry_run {
            true => format!("{keys} would be retired"),
            false => format!("{keys} are retired; {BUFFERS_NOTE}"),
        });
        Ok(())
    }

    async fn retire(&self, store: &Store, counters: &[Counter]) -> Vec<anyhow::Result<String>> {
        let is_due = |counter: &&Counter| !self.dry_run && counter.room() > 0;
        let all_ids = |counter: &Counter| Request::new(counter.key().clone(), counter.room());
        let requests: Vec<Request> = counters.iter().filter(is_due).map(all_ids).collect();
        let mut answers = skip_ids(store, &requests).await.into_iter();
        let mut lines: Vec<anyhow::Result<String>> = Vec::new();
        for counter in counters {
            let answer = if is_due(&counter) { answers.next() } else { None };
            lines.push(finish(store, counter, answer).await);
        }
        lines
    }
}

/// Every key is checked before any is retired, since the two URLs may have been swapped.
async fn check_witness(pair: &WitnessedStore, counters: &[Counter]) -> anyhow::Result<()> {
    let Comparison { mut lags, faults } = compare(pair, counters).await?;
    Comparison::check(&faults)?;
    lags.retain(|lag| lag.side_behind() == Side::Witness && lag.ahead().room() > 0);
    let Some(first) = lags.first() else { return Ok(()) };
    bail!(
        "nothing was retired, because the witness is behind on {} key(s), such as {:?} ({}): \
         check that --store is the old store and --witness the new one, that no process uses the \
         old one alone, and only then run `leaf sync`",
        lags.len(),
        first.ahead().key(),
        describe(first)
    )
}

/// `answer` is the one to a request for all of the counter's IDs, if that was made.
async fn finish(
    store: &Store,
    counter: &Counter,
    answer: Option<leaf_any::Result<Reservation>>,
) -> anyhow::Result<String> {
    let (key, next_id) = (counter.key(), counter.next_id());
    if counter.room() == 0 {
        return Ok(format!("{key}: already retired"));
    }
    let Some(answer) = answer.transpose()? else {
        return Ok(format!("{key}: would be retired, and its next ID is {next_id}"));
    };
    if answer.range().is_some_and(|range| range.end > counter.ceiling()) {
        return Ok(format!("{key}: retired, and its next ID was {next_id}"));
    }
    // A service's own ceiling also refuses the request.
    let has_moved = store.get(key).await?.is_none_or(|now| now.next_id() != next_id);
    // Twice, since raising can give a MongoDB counter a wider type, and with it a higher limit.
    let mut raised = counter.clone();
    for _ in 0..2 {
        raised = store.update(key, &Change::default().with_next_id(raised.ceiling() + 1)).await?;
    }
    Ok(match has_moved {
        true => {
            format!("{key}: retired, but something was still reserving from it, above {next_id}")
        }
        false => format!("{key}: retired, and its next ID was {next_id}"),
    })
}
