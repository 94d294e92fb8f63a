use std::io::{self, Write};

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic on a closed pipe.
pub(super) fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}
