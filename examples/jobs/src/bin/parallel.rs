//! Numbers rows on every core.

use anyhow::Context;
use leaf_any::{NewKey, blocking::Allocator};
use rayon::prelude::*;

const ROWS: u32 = 10_000_000;

fn main() -> anyhow::Result<()> {
    let mut args = std::env::args().skip(1);
    let (url, key) = args.next().zip(args.next()).context("usage: parallel URL KEY")?;
    let allocator = Allocator::connect(move || leaf_any::connect(url))?;
    let rows = allocator.sequence_or_create(key, NewKey::default())?;
    let numbered = (0..ROWS).into_par_iter().map_init(|| rows.local(), |ids, _row| ids.next_id());
    let mut ids: Vec<i64> = numbered.collect::<Result<_, _>>()?;
    ids.par_sort_unstable();
    ids.dedup();
    println!("{} different IDs", ids.len());
    Ok(())
}
