//! No other allocator shares this format, so the only near miss is our own table in another case.

use std::collections::BTreeSet;

use leaf_core::{ErrorKind, Result, backend::Neighbour};

use super::{CompareAndSwap, SwapStore};
use crate::refuse_near_misses;

impl<D: CompareAndSwap> SwapStore<D> {
    /// Checks, until it has passed once, that a first counter would not start beside others.
    pub(super) async fn check_place(&self) -> Result<()> {
        let check = async || {
            if self.sees_counters_in(self.config.table()).await? {
                return Ok(());
            }
            refuse_near_misses(&self.config, &self.tables_in_another_case().await?)
        };
        self.checked_place.get_or_try_init(check).await.copied()
    }

    pub(super) async fn tables_in_another_case(&self) -> Result<Vec<Neighbour>> {
        let own = self.config.table();
        let mut tables = BTreeSet::from([own.to_ascii_uppercase(), own.to_ascii_lowercase()]);
        tables.remove(own);
        let mut found: Vec<Neighbour> = Vec::new();
        for table in tables {
            if self.sees_counters_in(&table).await? {
                found.push(Neighbour::shareable(&table, "Leaf", format!("leaf_table={table}")));
            }
        }
        Ok(found)
    }

    /// Counters that this user may not list count as missing.
    async fn sees_counters_in(&self, table: &str) -> Result<bool> {
        match self.database().has_counters_in(table).await {
            Err(error) if error.kind() == ErrorKind::Denied => Ok(false),
            answer => answer,
        }
    }
}
