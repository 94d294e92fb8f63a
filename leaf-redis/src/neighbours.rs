//! Counters under other names. Redis has no tables, so a near miss is looked for key by key.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use leaf_core::{
    ErrorKind, Key, Result,
    backend::{Layout, Neighbour},
};
use leaf_driver::refuse_near_misses;

use crate::{server::Server, shape::Shape};

const CASELESS_LEAF_ALLOC: &str = "[lL][eE][aA][fF]_[aA][lL][lL][oO][cC]";

/// Scans the whole database.
pub(crate) async fn neighbours(server: &Server) -> Result<Vec<Neighbour>> {
    let mut found: Vec<Neighbour> = Vec::new();
    for (layout, any_table) in [(Layout::LeafAlloc, CASELESS_LEAF_ALLOC), (Layout::Cosid, "*")] {
        let pattern = Shape::new(&layout, any_table).name("*");
        let mut tables = BTreeSet::<String>::new();
        let mut unscanned: Vec<_> =
            server.primaries().await?.into_iter().map(|node| (node, 0u64)).collect();
        while let Some((node, position)) = unscanned.pop() {
            let (next, names) = server.scan(&node, position, &pattern).await?;
            let table =
                |name: &Vec<u8>| Some(str::from_utf8(name).ok()?.split_once(':')?.0.to_owned());
            tables.extend(names.iter().filter_map(table));
            if next != 0 {
                unscanned.push((node, next));
            }
        }
        found.extend(tables.iter().map(|table| neighbour(&layout, table)));
    }
    Ok(found)
}

/// Checks that none of the keys that are about to be made has a counter in a likely other place.
pub(crate) async fn check_place(server: &Server, keys: &[&Key]) -> Result<()> {
    let config = server.config();
    let table = server.config().table();
    let upper = table.to_ascii_uppercase();
    let lower = table.to_ascii_lowercase();
    let mut places: Vec<(Layout, &str)> = vec![
        (Layout::LeafAlloc, table),
        (Layout::Cosid, table),
        (Layout::Cosid, "cosid"),
        (config.layout().clone(), &upper),
        (config.layout().clone(), &lower),
    ];
    places.dedup();
    // Only what would be refused is worth asking about.
    places.retain(|(layout, name)| {
        (layout, *name) != (config.layout(), table)
            && refuse_near_misses(config, &[neighbour(layout, name)]).is_err()
    });
    let count =
        |(layout, name): &(Layout, &str)| count_existing(server, Shape::new(layout, name), keys);
    let counts = try_join_all(places.iter().map(count)).await?;
    let taken = places.iter().zip(counts).filter(|(_, count)| *count > 0);
    let nearby: Vec<_> = taken.map(|((layout, name), _)| neighbour(layout, name)).collect();
    // Where we have the keys already, nothing is about to start.
    if nearby.is_empty()
        || count_existing(server, Shape::of(config), keys).await? as usize == keys.len()
    {
        return Ok(());
    }
    refuse_near_misses(config, &nearby)
}

/// Keys that this user may not see count as missing.
async fn count_existing(server: &Server, shape: Shape, keys: &[&Key]) -> Result<u32> {
    let names: Vec<_> = keys.iter().map(|key| shape.name(key.as_str())).collect();
    match server.ask(&None, redis::cmd("EXISTS").arg(names)).await {
        Err(error) if error.kind() == ErrorKind::Denied => Ok(0),
        count => count,
    }
}

fn neighbour(layout: &Layout, table: &str) -> Neighbour {
    let maker = if *layout == Layout::Cosid { "CosId" } else { "Leaf" };
    Neighbour::shareable(table, maker, format!("leaf_layout={}&leaf_table={table}", layout.name()))
}
