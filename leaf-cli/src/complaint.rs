//! What goes to standard error: one line, with no password in it.

use std::{
    env,
    io::{self, Write},
    process::ExitCode,
};

use clap::error::ErrorKind;

const USAGE: u8 = 2;

pub fn usage(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        let _ = error.print();
        return if error.use_stderr() { USAGE.into() } else { ExitCode::SUCCESS };
    }
    let text = without_secrets(error.to_string());
    let is_boilerplate = |line: &&str| line.starts_with("Usage:") || line.starts_with("For more");
    let lines = text.lines().take_while(|line| !is_boilerplate(line)).map(str::trim);
    let words: Vec<&str> = lines.filter(|line| !line.is_empty()).collect();
    say(&format!("{} (see --help)", words.join(" ").trim_start_matches("error: ")));
    USAGE.into()
}

pub fn failure(error: &anyhow::Error) -> ExitCode {
    // The reader has all that it wants, as with `head`.
    if error.downcast_ref().is_some_and(|e: &io::Error| e.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    say(&without_secrets(error.to_string()));
    ExitCode::FAILURE
}

pub fn say(message: &str) {
    // Not `eprintln!`, which panics on a closed pipe.
    let _ = writeln!(io::stderr(), "leaf: {}", message.replace(char::is_control, " "));
}

/// A URL in the wrong place would be quoted back as a bad command, key or number.
fn without_secrets(mut message: String) -> String {
    for argument in env::args_os() {
        let argument = argument.to_string_lossy();
        let Some((_, rest)) = argument.split_once("://") else { continue };
        if let Some((login, _)) = rest.rsplit_once('@') {
            message = message.replace(&format!("://{login}@"), "://***@");
        }
        if let Some((_, parameters)) = rest.split_once('?') {
            message = message.replace(&format!("?{parameters}"), "?***");
        }
    }
    message
}
