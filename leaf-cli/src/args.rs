use clap::{
    Parser, Subcommand,
    builder::{RangedI64ValueParser, RangedU64ValueParser},
    value_parser,
};
use clap_complete::Shell;

use crate::{commands::OneShot, serve::Serve};

/// Unique 64-bit IDs from a counter in your database.
#[derive(Parser)]
#[command(name = "leaf", version)]
pub struct Args {
    /// The store's URL, such as postgres://user:password@host/database [default: sqlite://leaf.db]
    #[arg(long, value_name = "URL", env = "LEAF_STORE", hide_env_values = true, global = true)]
    pub store: Option<String>,
    /// The URL of a second, independent store, which must grant every range too
    #[arg(long, value_name = "URL", env = "LEAF_WITNESS", hide_env_values = true, global = true)]
    pub witness: Option<String>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    OneShot(OneShot),
    /// Serve IDs and segments over HTTP
    Serve(Serve),
    /// Print the SQL that makes the store's table, without connecting
    Schema,
    /// Print a completion script for a shell
    Completions { shell: Shell },
}

#[derive(clap::Args)]
pub struct Ceiling {
    /// The highest ID to issue, such as 2147483647 for an INT column
    #[arg(long, value_name = "N", env = "LEAF_CEILING", value_parser = up_to(i64::MAX))]
    #[arg(allow_negative_numbers = true)]
    ceiling: Option<i64>,
}

impl Ceiling {
    pub fn get(&self) -> i64 {
        self.ceiling.unwrap_or(i64::MAX).min(leaf_any::MAX_ID)
    }
}

pub const MAX_STEP: i64 = leaf_any::MAX_BATCH.cast_signed();

/// Accepts a whole number from 1 to `most`.
pub fn up_to(most: i64) -> RangedI64ValueParser {
    value_parser!(i64).range(1..=most)
}

/// Accepts a number of IDs.
pub fn count() -> RangedU64ValueParser {
    value_parser!(u64).range(1..=leaf_any::MAX_BATCH)
}
