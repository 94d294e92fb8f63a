use leaf_any::{
    Key,
    backend::{Counter, Page, Request, Reservation, StoreQueue},
};

use crate::progress::Progress;

/// What a store has, as far as it can be read.
#[derive(Default)]
pub struct Listing {
    pub counters: Vec<Counter>,
    pub unreadable: Unreadable,
}

/// Why keys are no usable counters. A command does the rest of its work, and then fails for these.
#[derive(Default)]
pub struct Unreadable(pub Vec<String>);

impl Unreadable {
    /// Adds to what became of the other keys.
    pub fn after(self, outcome: anyhow::Result<()>) -> anyhow::Result<()> {
        if self.0.is_empty() {
            return outcome;
        }
        let before = outcome.err().map(|error| format!("{error}; and ")).unwrap_or_default();
        anyhow::bail!("{before}{} key(s) cannot be read: {}", self.0.len(), self.0.join("; "))
    }
}

/// Lists the keys that start with `prefix`.
pub async fn all_counters(store: &StoreQueue, prefix: &str) -> leaf_any::Result<Listing> {
    let mut listing = Listing::default();
    let progress = Progress::new("Reading", None);
    let is_wanted = |key: &Key| key.as_str().starts_with(prefix);
    let add = |page: &Page| {
        let counters = page.counters().iter().filter(|counter| is_wanted(counter.key()));
        listing.counters.extend(counters.cloned());
        let unreadable = page.unreadable().iter().filter(|(key, _)| is_wanted(key));
        listing.unreadable.0.extend(unreadable.map(|(_, why)| why.clone()));
        progress.add(page.counters().len());
    };
    store.for_each_page(add).await?;
    Ok(listing)
}

/// Reserves IDs in order to issue none of them, which is safe also in a store that has stopped.
pub async fn skip(store: &StoreQueue, request: Request) -> leaf_any::Result<Reservation> {
    // Not at once, because a service takes the right `admin` for that.
    match store.reserve(request.clone()).await {
        Err(error) if error.is_history_change() => store.reserve(request.ignoring_history()).await,
        answer => answer,
    }
}
