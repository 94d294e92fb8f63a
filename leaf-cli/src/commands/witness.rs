use std::io::Write;

use anyhow::{Context, bail, ensure};
use leaf_any::{
    ErrorKind, WitnessedStore,
    backend::{Side, WitnessRecord, WitnessState},
};

use crate::{
    complaint,
    connect::{Purpose, Urls},
};

#[derive(clap::Subcommand)]
pub enum Witness {
    /// Say whether the store requires a witness, and whether that is paused
    Status,
    /// Let every process reserve on the primary alone, so that the witness can be taken down
    Pause,
    /// End a pause, and level the witness on every key
    Resume,
    /// Let processes without the witness use the store again
    Remove,
}

impl Witness {
    pub async fn run(self, urls: &Urls, out: &mut impl Write) -> anyhow::Result<()> {
        let line = match self {
            Self::Status => status(urls).await?,
            Self::Pause => pause(urls).await?,
            Self::Resume if pair(urls, Purpose::Use).await?.resume_witness().await? => {
                "the witness is in use again, and level on every key".to_owned()
            }
            Self::Resume => "the witness was not paused".to_owned(),
            Self::Remove if WitnessRecord::remove(&urls.connect_primary().await?).await? => {
                "the store requires no witness now".to_owned()
            }
            Self::Remove => "the store required no witness".to_owned(),
        };
        Ok(writeln!(out, "{line}")?)
    }
}

async fn pair(urls: &Urls, purpose: Purpose) -> anyhow::Result<WitnessedStore> {
    const NEEDED: &str =
        "this needs the witness's URL, even if it is away: give --witness or LEAF_WITNESS";
    ensure!(urls.has_witness(), NEEDED);
    urls.connect_for(purpose).await?.pair.context(NEEDED)
}

async fn pause(urls: &Urls) -> anyhow::Result<String> {
    if !pair(urls, Purpose::Pause).await?.pause_witness().await? {
        complaint::say(
            "the witness could not be told of the pause: if the primary is \
             restored before `leaf witness resume`, stop every process until `leaf recover --force` \
             has run",
        );
    }
    Ok("the witness is paused, and can be taken down: end this with `leaf witness resume`"
        .to_owned())
}

/// Only the witness knows whether a resumption has finished, so without it that shows as required.
async fn status(urls: &Urls) -> anyhow::Result<String> {
    let pair = if urls.has_witness() { Some(pair(urls, Purpose::Use).await?) } else { None };
    let primary = match &pair {
        Some(pair) => pair.queue(Side::Primary).clone(),
        None => urls.connect_primary().await?,
    };
    let Some(record) = WitnessRecord::read(&primary).await? else {
        return Ok(format!("{}: {}", WitnessState::Optional, explain(WitnessState::Optional)));
    };
    let mut state = if record.is_paused() { WitnessState::Paused } else { WitnessState::Required };
    let mut details =
        record.place().map(|place| format!("; the witness is at {place}")).unwrap_or_default();
    if let Some(pair) = &pair {
        match pair.confirm_witness_state().await {
            Ok(confirmed) => state = confirmed,
            Err(error) if error.kind() == ErrorKind::UnsafeStore => return Err(error.into()),
            Err(error) if record.is_paused() => {
                details += &format!("; it may not know of the pause: {error}");
            }
            Err(error) => bail!(
                "the witness is required, and could not be checked: bring it back, or run \
                 `leaf witness pause`: {error}"
            ),
        }
    }
    Ok(format!("{state}: {}{details}", explain(state)).replace(char::is_control, " "))
}

pub fn explain(state: WitnessState) -> &'static str {
    match state {
        WitnessState::Optional => {
            "the store serves processes that have no witness, until `leaf sync` is run with one"
        }
        WitnessState::Paused => {
            "processes reserve on the primary alone, until `leaf witness resume`"
        }
        WitnessState::Resuming => "some keys may not be level yet: run `leaf witness resume`",
        _ => "the store serves only processes that have its witness",
    }
}
