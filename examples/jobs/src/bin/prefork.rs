//! Opens a key and then forks, as a pre-fork server does. No handle needs any care.

use anyhow::{Context, ensure};
use fork::Fork;
use leaf_any::{NewKey, Policy, blocking::Allocator};

fn main() -> anyhow::Result<()> {
    let mut args = std::env::args().skip(1);
    let (url, key) = args.next().zip(args.next()).context("usage: prefork URL KEY")?;
    // Small segments, so that every process goes on using its connections.
    let builder = Allocator::builder(move || leaf_any::connect(url));
    let allocator = builder.policy(Policy::fixed(100).prefetch_when_left(1.0)).connect()?;
    let orders = allocator.sequence_or_create(key, NewKey::default())?;
    let mut local = orders.local();
    let mut print_ids = |count: u32| -> anyhow::Result<()> {
        for _ in 0..count {
            println!("{} {}", orders.next_id()?, local.next_id()?);
        }
        Ok(())
    };

    let mut children: Vec<i32> = Vec::new();
    for _ in 0..2 {
        print_ids(10)?;
        match fork::fork()? {
            Fork::Parent(child) => children.push(child),
            Fork::Child => children.clear(),
        }
    }
    print_ids(1000)?;
    for child in children {
        ensure!(fork::waitpid(child)? == 0, "a child failed");
    }
    // The children have dropped their handles by now, which cost this process nothing.
    print_ids(1000)?;
    let stats = orders.stats();
    ensure!(stats.failures() == 0, "a reservation failed: {:?}", stats.last_error());
    Ok(())
}
