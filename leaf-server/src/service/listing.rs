use std::collections::BTreeMap;

use leaf_core::{
    ErrorKind, Key, Result,
    backend::{Counter, Page, PageRequest},
};

use super::Caller;
use crate::{access::Right, problem::Problem};

impl Caller {
    /// A page of the keys that start with `prefix`, and that the caller may read.
    pub async fn list(
        &self,
        prefix: &str,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page, Problem> {
        self.check_right(Right::Read)?;
        let mut request = PageRequest::default().with_limit(limit);
        if !(prefix.is_empty() && self.grant.covers_all()) {
            return Ok(self.search(prefix, cursor.unwrap_or_default(), &request).await?);
        }
        if let Some(cursor) = cursor {
            request = request.with_cursor(cursor);
        }
        self.service.queue.list(&request).await.map_err(|error| match error.kind() {
            ErrorKind::InvalidInput if cursor.is_some() => Problem::bad_input(error),
            _ => error.into(),
        })
    }

    /// Reads the whole store, because the store's own cursor can be the name of another's key.
    async fn search(&self, prefix: &str, after: &str, request: &PageRequest) -> Result<Page> {
        let is_wanted =
            |key: &str| key > after && key.starts_with(prefix) && self.grant.covers(key);
        let mut found: BTreeMap<Key, Result<Counter>> = BTreeMap::new();
        let mut has_more = false;
        let keep_the_first = |page: &Page| {
            found.extend(page.results().filter(|(key, _)| is_wanted(key.as_str())));
            while found.len() > request.limit() {
                has_more = found.pop_last().is_some();
            }
        };
        self.service.queue.for_each_page(keep_the_first).await?;
        let cursor = found.keys().next_back().filter(|_| has_more).map(Key::to_string);
        Page::from_results(found, cursor)
    }
}
