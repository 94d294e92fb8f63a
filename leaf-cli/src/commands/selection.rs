//! The arguments that say which keys a command is for.

use anyhow::ensure;
use clap::{ArgGroup, builder::NonEmptyStringValueParser};
use leaf_any::{
    Error, Key,
    backend::{Counter, SeriesWidths, StoreQueue},
};

use crate::store::{Listing, all_counters};

#[derive(clap::Args)]
pub struct Prefix {
    /// Take only the keys that start with this text
    // Not an empty one, which is what a shell makes of a variable that is not set.
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    prefix: Option<String>,
}

#[derive(clap::Args)]
#[command(group = ArgGroup::new("which").args(["key", "all", "prefix"]).required(true).multiple(true))]
pub struct Selection {
    #[arg(conflicts_with_all = ["all", "prefix"], value_parser = crate::values::key)]
    pub key: Option<Key>,
    /// Take every key
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    prefix: Prefix,
}

impl Prefix {
    pub fn is_everything(&self) -> bool {
        self.prefix.is_none()
    }

    pub async fn counters(&self, store: &StoreQueue) -> leaf_any::Result<Listing> {
        all_counters(store, self.prefix.as_deref().unwrap_or_default()).await
    }

    /// For a command whose success would otherwise pass for work done.
    pub async fn some_counters(&self, store: &StoreQueue) -> anyhow::Result<Listing> {
        let listing = self.counters(store).await?;
        let has_keys = !(listing.counters.is_empty() && listing.unreadable.0.is_empty());
        match &self.prefix {
            Some(prefix) => ensure!(has_keys, "no key starts with {prefix:?}"),
            None => {
                ensure!(has_keys, "the store has no keys: check its URL and layout")
            }
        }
        Ok(listing)
    }
}

impl Selection {
    /// The series that the selected counters belong to.
    pub async fn widths(
        &self,
        store: &StoreQueue,
        selected: &[Counter],
    ) -> leaf_any::Result<SeriesWidths> {
        match self.key.as_ref().map(Key::as_str).or(self.prefix.prefix.as_deref()) {
            Some(start) => SeriesWidths::around(store, selected, start).await,
            None => SeriesWidths::among(store, selected).await,
        }
    }

    pub async fn counters(&self, store: &StoreQueue) -> anyhow::Result<Listing> {
        match &self.key {
            Some(key) => {
                let counter = store.get(key).await?.ok_or_else(|| Error::unknown_key(key))?;
                Ok(Listing { counters: vec![counter], ..Listing::default() })
            }
            None => self.prefix.some_counters(store).await,
        }
    }
}
