//! The commands that do one thing and exit.

mod create;
mod doctor;
mod list;
mod next;
mod raise;

use std::io::{self, BufWriter, Write};

use leaf_any::{Key, backend::Change};
use tracing_subscriber::EnvFilter;

use crate::args::{MAX_STEP, up_to};

/// The audit's warnings, and not the allocator's, which the one line of an error repeats.
const LOG_FILTER: &str = "off,leaf_core::backend=warn,leaf_sql=warn";

#[derive(clap::Subcommand)]
pub enum OneShot {
    /// Print the next IDs of a key, one a line
    Next(next::Next),
    /// Create a key, unless it exists
    Create(create::Create),
    /// Show every key's counter
    List(list::List),
    /// Move counters forward, as after a restore
    Raise(raise::Raise),
    /// Change the step that is stored with a key
    #[command(allow_negative_numbers = true)]
    SetStep {
        key: Key,
        #[arg(value_name = "N", value_parser = up_to(MAX_STEP))]
        step: i64,
    },
    /// Audit the store's durability, and find keys near a ceiling
    Doctor(doctor::Doctor),
}

impl OneShot {
    pub async fn run(self, url: &str) -> anyhow::Result<()> {
        let default = if matches!(self, Self::Doctor(_)) { "off" } else { LOG_FILTER };
        let filter = EnvFilter::try_from_env("LEAF_LOG").unwrap_or_else(|_| default.into());
        let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
        log.without_time().with_target(false).with_ansi(false).log_internal_errors(false).init();

        let (store, out) = (leaf_any::connect(url), &mut BufWriter::new(io::stdout()));
        let result = match self {
            Self::Next(next) => next.run(store.await?, out).await,
            Self::Create(create) => create.run(store.await?, out).await,
            Self::List(list) => list.run(store.await?, out).await,
            Self::Raise(raise) => raise.run(store.await?, out).await,
            Self::SetStep { key, step } => {
                store.await?.update(&key, &Change::default().with_step(step)).await?;
                Ok(writeln!(out, "{key}: the step is {step}")?)
            }
            Self::Doctor(doctor) => doctor.run(url, out).await,
        };
        result.and(out.flush().map_err(Into::into))
    }
}
