//! Numbers the lines of its input, from ordinary blocking code.

use std::io::{self, BufWriter, Write};

use anyhow::Context;
use leaf_postgres::{Allocator, Policy, PostgresStore};

const BATCH: usize = 10_000;

fn main() -> anyhow::Result<()> {
    let mut args = std::env::args().skip(1);
    let (url, key) = args.next().zip(args.next()).context("usage: import URL KEY")?;
    // Refills run on this runtime's threads, so it must outlive the sequence.
    let runtime = tokio::runtime::Runtime::new()?;
    let store = runtime.block_on(PostgresStore::connect(url))?;
    // Each batch reserves just what it lacks, so the import leaves no gap.
    let allocator = Allocator::builder(store).policy(Policy::on_demand(1)).build()?;
    let sequence = runtime.block_on(allocator.sequence(key))?;

    let (mut lines, mut out) = (io::stdin().lines(), BufWriter::new(io::stdout()));
    loop {
        let batch: Vec<String> = lines.by_ref().take(BATCH).collect::<io::Result<_>>()?;
        if batch.is_empty() {
            return Ok(out.flush()?);
        }
        for (id, line) in sequence.blocking_next_ids(batch.len() as u64)?.zip(batch) {
            writeln!(out, "{id}\t{line}")?;
        }
    }
}
