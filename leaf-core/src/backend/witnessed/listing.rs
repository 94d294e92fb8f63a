//! The primary's keys, and after them those that only the witness has.

use super::pair::{Pair, higher};
use crate::{
    Error, ErrorKind, Key, Result,
    backend::{Counter, Page, PageRequest},
};

/// A cursor is one of these, and then that store's own cursor, or nothing for its start.
const IN_PRIMARY: &str = "p:";
const IN_WITNESS: &str = "w:";
/// The witness seldom has keys of its own, so one call looks through several of its pages.
const MAX_WITNESS_PAGES: usize = 10;

impl Pair {
    pub async fn list(&self, request: &PageRequest) -> Result<Page> {
        let (cursor, limit) = (request.cursor().unwrap_or(IN_PRIMARY), request.limit());
        if let Some(cursor) = cursor.strip_prefix(IN_WITNESS) {
            return self.fill_from_witness(Vec::new(), cursor.to_owned(), limit).await;
        }
        let cursor = cursor.strip_prefix(IN_PRIMARY).ok_or_else(|| {
            Error::invalid("the cursor is not from a store with a witness: start the listing again")
        })?;
        let page = self.primary.store.list(&page_request(cursor, limit)).await;
        let page = page.map_err(|error| self.primary.blame(error))?;
        let mut counters: Vec<Counter> = Vec::new();
        for (primary, witness) in
            page.counters().iter().zip(self.witness.get_each(&keys_of(&page)).await)
        {
            counters.extend(higher((Some(primary.clone()), or_if_unreadable(witness, primary)?)));
        }
        match page.cursor() {
            Some(cursor) => Ok(Page::new(counters, Some(format!("{IN_PRIMARY}{cursor}")))),
            None => self.fill_from_witness(counters, String::new(), limit).await,
        }
    }

    async fn fill_from_witness(
        &self,
        mut counters: Vec<Counter>,
        mut cursor: String,
        limit: usize,
    ) -> Result<Page> {
        for _ in 0..MAX_WITNESS_PAGES {
            let page = self.witness.store.list(&page_request(&cursor, limit)).await;
            let page = page.map_err(|error| self.witness.blame(error))?;
            let mut own: Vec<Counter> = Vec::new();
            for (witness, primary) in
                page.counters().iter().zip(self.primary.get_each(&keys_of(&page)).await)
            {
                own.extend(or_if_unreadable(primary, witness)?.is_none().then(|| witness.clone()));
            }
            if !counters.is_empty() && counters.len() + own.len() > limit {
                break;
            }
            counters.append(&mut own);
            let Some(next) = page.cursor() else { return Ok(Page::new(counters, None)) };
            next.clone_into(&mut cursor);
        }
        Ok(Page::new(counters, Some(format!("{IN_WITNESS}{cursor}"))))
    }
}

/// A key that only the other store can read is still listed, and hides no others.
fn or_if_unreadable(found: Result<Option<Counter>>, other: &Counter) -> Result<Option<Counter>> {
    match found {
        Err(error) if error.kind() == ErrorKind::InvalidData => Ok(Some(other.clone())),
        found => found,
    }
}

fn page_request(cursor: &str, limit: usize) -> PageRequest {
    let request = PageRequest::default().with_limit(limit);
    if cursor.is_empty() { request } else { request.with_cursor(cursor) }
}

fn keys_of(page: &Page) -> Vec<Key> {
    page.counters().iter().map(|counter| counter.key().clone()).collect()
}
