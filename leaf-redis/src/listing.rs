//! The names of the keys, in order and a page at a time.
//!
//! `SCAN` has no order and may repeat a key, so a listing scans the database once and keeps the
//! names for its later pages. A cursor has the listing's number and the last name given. If the
//! names were forgotten, or another process gets the cursor, it scans again and goes on from there.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::{Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use leaf_core::{Error, Key, Result, backend::PageRequest};

use crate::{connection::Node, server::Server};

/// Listings are often left unfinished, as by a status page.
const MAX_LISTINGS: usize = 4;

#[derive(Default)]
pub(crate) struct Listings(Mutex<VecDeque<Listing>>);

struct Listing {
    number: u64,
    /// The last name given. Only those after it are kept.
    after: String,
    names: BTreeSet<Key>,
    /// The nodes that are yet to be scanned, each with its own cursor.
    unscanned: Vec<(Node, u64)>,
}

impl Listings {
    /// The page is empty, but has a cursor, if the scan needs more time than one call should take.
    pub async fn page(
        &self,
        server: &Server,
        request: &PageRequest,
    ) -> Result<(Vec<Key>, Option<String>)> {
        let (number, after) = match request.cursor() {
            None | Some("") => (fastrand::u64(..), ""),
            Some(cursor) => read_cursor(cursor).ok_or_else(|| {
                Error::invalid(format!(
                    "{cursor:?} is not the cursor of a page: list from the start"
                ))
            })?,
        };
        let mut listing = match self.take(number, after) {
            Some(listing) => listing,
            None => {
                let unscanned =
                    server.primaries().await?.into_iter().map(|node| (node, 0)).collect();
                Listing { number, after: after.to_owned(), names: BTreeSet::new(), unscanned }
            }
        };
        listing.scan_for_a_while(server).await?;
        let count = if listing.unscanned.is_empty() { request.limit() } else { 0 };
        let keys: Vec<Key> = std::iter::from_fn(|| listing.names.pop_first()).take(count).collect();
        if listing.unscanned.is_empty() && listing.names.is_empty() {
            return Ok((keys, None));
        }
        if let Some(last) = keys.last() {
            listing.after = last.to_string();
        }
        // The position shows a caller that an empty page has made progress.
        let position = listing.unscanned.last().map_or(0, |(_, position)| *position);
        let cursor = format!("{number:016x}/{position}/{}", listing.after);
        let mut listings = self.lock();
        listings.push_front(listing);
        listings.truncate(MAX_LISTINGS);
        Ok((keys, Some(cursor)))
    }

    fn take(&self, number: u64, after: &str) -> Option<Listing> {
        let mut listings = self.lock();
        let index = listings
            .iter()
            .position(|listing| listing.number == number && *listing.after <= *after)?;
        let mut listing = listings.remove(index)?;
        // Another process may have given the pages in between.
        while listing.names.first().is_some_and(|first| first.as_str() <= after) {
            listing.names.pop_first();
        }
        Some(Listing { after: after.to_owned(), ..listing })
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Listing>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Listing {
    async fn scan_for_a_while(&mut self, server: &Server) -> Result<()> {
        let pause_at = Instant::now() + leaf_driver::TimeShare::SCAN.of(server.config().timeout());
        while Instant::now() < pause_at
            && let Some((node, position)) = self.unscanned.pop()
        {
            let (next, names) = server.scan(&node, position, &server.shape.name("*")).await?;
            let names =
                names.iter().filter_map(|name| server.shape.key_in(str::from_utf8(name).ok()?));
            self.names.extend(names.filter(|name| **name > *self.after).flat_map(Key::new));
            if next != 0 {
                self.unscanned.push((node, next));
            }
        }
        Ok(())
    }
}

/// The listing's number, and the last name given.
fn read_cursor(cursor: &str) -> Option<(u64, &str)> {
    let (number, rest) = cursor.split_once('/')?;
    let (_position, after) = rest.split_once('/')?;
    Some((u64::from_str_radix(number, 16).ok()?, after))
}
