//! The `leaf` command.

mod args;
mod commands;
mod complaint;
mod connect;
mod place;
mod progress;
mod serve;
mod store;
mod values;

use std::{io, process::ExitCode};

use clap::{CommandFactory, Parser};
use tokio::runtime::Builder;

use crate::{
    args::{Args, Command},
    connect::Urls,
};

fn main() -> ExitCode {
    let args = match Args::try_parse() {
        Ok(args) => args,
        Err(error) => return complaint::usage(&error),
    };
    match run(args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => complaint::failure(&error),
    }
}

fn run(Args { store, witness, command }: Args) -> anyhow::Result<()> {
    // Otherwise the default store would be announced.
    let is_offline = matches!(&command, Command::OneShot(command) if !command.needs_a_store());
    let urls = || Urls::new(store.or(is_offline.then(String::new)), witness);
    match command {
        Command::OneShot(command) => {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let result = runtime.block_on(command.run(&urls()?));
            // Dropping it would wait for a name look-up that has hung.
            runtime.shutdown_background();
            result
        }
        Command::Serve(serve) => {
            Builder::new_multi_thread().enable_all().build()?.block_on(serve.run(&urls()?))
        }
        Command::Schema => {
            Ok(io::Write::write_all(&mut io::stdout(), urls()?.schema()?.as_bytes())?)
        }
        Command::Completions { shell } => {
            // Through a buffer, because the generator panics on a closed pipe.
            let mut script: Vec<u8> = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "leaf", &mut script);
            Ok(io::Write::write_all(&mut io::stdout(), &script)?)
        }
    }
}
