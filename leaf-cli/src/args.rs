use clap::{Parser, Subcommand};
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
    /// Serve IDs over HTTP and the Redis protocol
    Serve(Box<Serve>),
    /// Print the SQL that makes the store's table, without connecting
    Schema,
    /// Print a completion script for a shell
    Completions { shell: Shell },
}
