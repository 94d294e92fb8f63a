//! The primary's keys, and after them those that only the witness has.

use futures_util::future::join_all;

use super::{member::Member, pair::Pair};
use crate::{
    Error, ErrorKind, Key, Result,
    backend::{Counter, Page, PageRequest},
};

pub(super) type Entry = (Key, Result<Counter>);

/// A cursor is one of these, and then that store's own cursor, or nothing for its start.
const IN_PRIMARY: &str = "p:";
const IN_WITNESS: &str = "w:";
/// The witness seldom has keys of its own, so one call looks through several of its pages.
const MAX_WITNESS_PAGES: usize = 10;

impl Pair {
    pub async fn list(&self, request: &PageRequest) -> Result<Page> {
        let cursor = request.cursor().unwrap_or(IN_PRIMARY);
        if let Some(cursor) = cursor.strip_prefix(IN_WITNESS) {
            return self.fill_from_witness(request, Vec::new(), cursor.to_owned()).await;
        }
        let cursor = cursor.strip_prefix(IN_PRIMARY).ok_or_else(foreign_cursor)?;
        let (listed, next) = self.primary.list(request, cursor).await?;
        let merge = async |(key, on_primary): Entry| {
            let both = async { Ok((on_primary?, self.witness.get(&key).await?)) }.await;
            let higher = both.map(|(primary, witness)| Self::higher(Some(primary), witness));
            Some((key, higher.transpose()?))
        };
        let entries: Vec<Entry> =
            join_all(listed.into_iter().map(merge)).await.into_iter().flatten().collect();
        match next {
            Some(next) => Page::from_results(entries, Some(format!("{IN_PRIMARY}{next}"))),
            None => self.fill_from_witness(request, entries, String::new()).await,
        }
    }

    /// For a pause. Its cursors are those of [`list`](Self::list).
    pub async fn list_primary(&self, request: &PageRequest) -> Result<Page> {
        let cursor = request.cursor().unwrap_or(IN_PRIMARY);
        if cursor.starts_with(IN_WITNESS) {
            return Ok(Page::default());
        }
        let cursor = cursor.strip_prefix(IN_PRIMARY).ok_or_else(foreign_cursor)?;
        let (entries, next) = self.primary.list(request, cursor).await?;
        Page::from_results(entries, next.map(|next| format!("{IN_PRIMARY}{next}")))
    }

    async fn fill_from_witness(
        &self,
        request: &PageRequest,
        mut entries: Vec<Entry>,
        mut cursor: String,
    ) -> Result<Page> {
        for _ in 0..MAX_WITNESS_PAGES {
            let (listed, next) = self.witness.list(request, &cursor).await?;
            let on_primary = join_all(listed.iter().map(|(key, _)| self.primary.get(key))).await;
            let mut own: Vec<Entry> = Vec::new();
            for (entry, primary) in listed.into_iter().zip(on_primary) {
                match primary {
                    Ok(None) => own.push(entry),
                    Err(error) if error.kind() != ErrorKind::InvalidData => return Err(error),
                    _ => {}
                }
            }
            if !entries.is_empty() && entries.len() + own.len() > request.limit() {
                break;
            }
            entries.append(&mut own);
            let Some(next) = next else { return Page::from_results(entries, None) };
            cursor = next;
        }
        Page::from_results(entries, Some(format!("{IN_WITNESS}{cursor}")))
    }
}

fn foreign_cursor() -> Error {
    Error::invalid("the cursor is not from a store with a witness: start the listing again")
}

impl Member {
    /// A page of this store, and its cursor.
    pub async fn list(
        &self,
        like: &PageRequest,
        cursor: &str,
    ) -> Result<(Vec<Entry>, Option<String>)> {
        let mut request = PageRequest::default().with_limit(like.limit());
        if !cursor.is_empty() {
            request = request.with_cursor(cursor);
        }
        let page = self.queue.list(&request).await.map_err(|error| self.blame(error))?;
        let blamed = |(key, result): Entry| (key, result.map_err(|error| self.blame(error)));
        Ok((page.results().map(blamed).collect(), page.cursor().map(str::to_owned)))
    }
}
