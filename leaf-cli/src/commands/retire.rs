use std::{collections::HashMap, io::Write};

use anyhow::{bail, ensure};
use leaf_any::{
    Key,
    backend::{Change, Counter, Lag, Request, Reservation, Side},
};

use super::{
    bulk::{BUFFERS_NOTE, Verb, for_each_batch, skip_ids},
    selection::Selection,
    sync::{describe, find_lags},
};
use crate::{complaint, connect::Stores, store::Store};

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
    pub async fn run(self, stores: Stores, out: &mut impl Write) -> anyhow::Result<()> {
        // In a move the witness is the new store, which a forgotten LEAF_WITNESS must not ruin.
        let store = &stores.primary;
        let counters = self.selection.counters(store).await?;
        ensure!(
            self.yes || self.dry_run,
            "retiring {} key(s) cannot be undone: add --yes, or --dry-run to see which they are",
            counters.len()
        );
        let lags = if let Some(pair) = &stores.pair {
            find_lags(pair, &counters).await?
        } else {
            Vec::new()
        };
        let unsynced = lags.iter().filter(|lag| lag.side() == Side::Witness);
        let unsynced: HashMap<&Key, &Lag> = unsynced.map(|lag| (lag.ahead().key(), lag)).collect();
        let work = async |batch: &[Counter]| self.retire(store, batch, &unsynced).await;
        for_each_batch(
            &counters,
            Counter::key,
            store,
            Verb { doing: "Retiring", done: "retired" },
            out,
            work,
        )
        .await?;
        if !self.dry_run {
            complaint::say(BUFFERS_NOTE);
        }
        Ok(())
    }

    async fn retire(
        &self,
        store: &Store,
        counters: &[Counter],
        unsynced: &HashMap<&Key, &Lag>,
    ) -> Vec<anyhow::Result<String>> {
        let is_due = |counter: &&Counter| {
            !self.dry_run && counter.room() > 0 && !unsynced.contains_key(counter.key())
        };
        let all_ids = |counter: &Counter| Request::new(counter.key().clone(), counter.room());
        let requests: Vec<Request> = counters.iter().filter(is_due).map(all_ids).collect();
        let mut answers = skip_ids(store, &requests).await.into_iter();
        let mut lines: Vec<anyhow::Result<String>> = Vec::new();
        for counter in counters {
            let answer = if is_due(&counter) { answers.next() } else { None };
            lines.push(finish(store, counter, answer, unsynced.get(counter.key()).copied()).await);
        }
        lines
    }
}

/// `answer` is the one to a request for all of the counter's IDs, if that was made.
async fn finish(
    store: &Store,
    counter: &Counter,
    answer: Option<leaf_any::Result<Reservation>>,
    lag: Option<&Lag>,
) -> anyhow::Result<String> {
    let (key, next_id) = (counter.key(), counter.next_id());
    if counter.room() == 0 {
        return Ok(format!("{key}: already retired"));
    }
    if let Some(lag) = lag {
        bail!("key {key:?} is not safe with the witness yet ({}): run `leaf sync`", describe(lag));
    }
    let Some(answer) = answer.transpose()? else {
        return Ok(format!("{key}: would be retired, and its next ID is {next_id}"));
    };
    if answer.range().is_some_and(|range| range.end > counter.ceiling()) {
        return Ok(format!("{key}: retired, and its next ID was {next_id}"));
    }
    // Twice, since raising can give a MongoDB counter a wider type, and with it a higher limit.
    let mut raised = counter.clone();
    for _ in 0..2 {
        raised = store.update(key, &Change::default().with_next_id(raised.ceiling() + 1)).await?;
    }
    Ok(format!("{key}: retired, but something was still reserving from it, above {next_id}"))
}
