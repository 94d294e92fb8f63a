//! No other allocator shares this format, so the only near miss is our own prefix in another case.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use etcd_client::GetOptions;
use leaf_core::{ErrorKind, Result, backend::Neighbour};
use leaf_driver::{Reconnecting, refuse_near_misses};

use crate::connection::{Etcd, run};

#[derive(Default)]
pub(crate) struct Place {
    is_checked: AtomicBool,
}

impl Place {
    /// Checks that a first counter would not start beside others.
    pub async fn check(&self, link: &Reconnecting<Etcd>) -> Result<()> {
        let table = link.config().table();
        if !self.is_checked.load(Relaxed) && !has_keys(link, table).await? {
            let mut nearby = neighbours(link).await?;
            nearby.retain(|found| found.name() != table);
            refuse_near_misses(link.config(), &nearby)?;
        }
        self.is_checked.store(true, Relaxed);
        Ok(())
    }
}

pub(crate) async fn neighbours(link: &Reconnecting<Etcd>) -> Result<Vec<Neighbour>> {
    let mut found: Vec<Neighbour> = Vec::new();
    let table = link.config().table();
    for table in &BTreeSet::from([table.to_ascii_uppercase(), table.to_ascii_lowercase()]) {
        let neighbour = Neighbour::shareable(table, "Leaf", format!("leaf_table={table}"));
        found.extend(has_keys(link, table).await?.then_some(neighbour));
    }
    Ok(found)
}

/// Keys that this user may not see count as missing.
async fn has_keys(link: &Reconnecting<Etcd>, table: &str) -> Result<bool> {
    let first = |mut client: etcd_client::Client| async move {
        client.get(format!("{table}/"), Some(GetOptions::new().with_prefix().with_limit(1))).await
    };
    match run(link, first).await {
        Err(error) if error.kind() == ErrorKind::Denied => Ok(false),
        reply => Ok(!reply?.kvs().is_empty()),
    }
}
