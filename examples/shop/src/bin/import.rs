//! Numbers the lines of its input, from ordinary blocking code.

use std::io::{self, BufWriter, Write};

use anyhow::Context;
use leaf_postgres::{Policy, PostgresStore, blocking::Allocator};

const BATCH: usize = 10_000;

fn main() -> anyhow::Result<()> {
    let mut args = std::env::args().skip(1);
    let (url, key) = args.next().zip(args.next()).context("usage: import URL KEY")?;
    let builder = Allocator::builder(move || PostgresStore::connect(url));
    // Each batch reserves just what it lacks, so the import leaves no gap.
    let sequence = builder.policy(Policy::on_demand(1)).connect()?.sequence(key)?;

    let mut lines = io::stdin().lines();
    let mut out = BufWriter::new(io::stdout());
    loop {
        let batch: Vec<String> = lines.by_ref().take(BATCH).collect::<io::Result<_>>()?;
        if batch.is_empty() {
            return Ok(out.flush()?);
        }
        for (id, line) in sequence.next_ids(batch.len() as u64)?.zip(batch) {
            writeln!(out, "{id}\t{line}")?;
        }
    }
}
