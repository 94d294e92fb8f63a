use std::io::Write;

use anyhow::ensure;
use leaf_any::backend::{Counter, Safety, StoreUrl};

use crate::{args::Ceiling, store::all_counters};

/// A key is near its ceiling once less than this share of its IDs is left.
const LOW_SHARE: f64 = 0.2;

#[derive(clap::Args)]
pub struct Doctor {
    #[command(flatten)]
    ceiling: Ceiling,
}

impl Doctor {
    pub async fn run(self, url: &str, out: &mut impl Write) -> anyhow::Result<()> {
        let store = leaf_any::connect(allowing_unsafe(url)?).await?;
        let (audit, counters) = (store.audit().await?, all_counters(&store).await?);
        let mut lines = vec![format!("{}, {} key(s)", audit.server(), counters.len())];
        lines.extend(audit.findings().iter().map(|it| format!("{:<8} {it}", it.safety())));
        let capped = counters.into_iter().map(|counter| counter.with_ceiling(self.ceiling.get()));
        let low: Vec<String> = capped.filter_map(|counter| low_on_ids(&counter)).collect();
        let printed = (lines.iter().chain(&low))
            .try_for_each(|line| writeln!(out, "{}", line.replace(char::is_control, " ")));
        ensure!(audit.safety() != Safety::Unsafe, "the store is unsafe: it can repeat IDs");
        ensure!(low.is_empty(), "{} key(s) near a ceiling", low.len());
        Ok(printed?)
    }
}

/// An unsafe store is what the audit is there to describe.
fn allowing_unsafe(url: &str) -> leaf_any::Result<String> {
    let mut url = StoreUrl::parse(url)?;
    url.take_parameter("leaf_allow_unsafe")?;
    let joint = if url.parameter_names().next().is_some() { '&' } else { '?' };
    Ok(format!("{}{joint}leaf_allow_unsafe=true", url.expose()))
}

fn low_on_ids(counter: &Counter) -> Option<String> {
    let (key, room, ceiling) = (counter.key(), counter.room(), counter.ceiling());
    ((room as f64) < ceiling as f64 * LOW_SHARE).then(|| {
        format!(
            "{:<8} key {key:?} has {room} IDs left under {ceiling}: raise the ceiling or widen \
             the column",
            "low"
        )
    })
}
