use std::collections::BTreeMap;

use leaf_core::{
    Error, ErrorKind, Key, Result,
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
        let request = PageRequest::default().with_limit(limit);
        if !(prefix.is_empty() && self.grant.covers_all()) {
            return Ok(self.search(prefix, cursor.unwrap_or_default(), &request).await?);
        }
        let page = self.read_page(cursor.into_iter().fold(request, PageRequest::with_cursor)).await;
        page.map_err(|error| match error.kind() {
            ErrorKind::InvalidInput if cursor.is_some() => Problem::bad_input(error),
            _ => error.into(),
        })
    }

    /// Reads the whole store, because the store's own cursor can be the name of another's key.
    async fn search(&self, prefix: &str, after: &str, request: &PageRequest) -> Result<Page> {
        let is_wanted =
            |key: &str| key > after && key.starts_with(prefix) && self.grant.covers(key);
        let (mut found, mut has_more) = (BTreeMap::<Key, Result<Counter>>::new(), false);
        let mut next = Some(request.clone().with_limit(usize::MAX));
        while let Some(reading) = next {
            let page = self.read_page(reading.clone()).await?;
            let counters = page.counters().iter().map(|it| (it.key().clone(), Ok(it.clone())));
            let unreadable = (page.unreadable().iter())
                .map(|(key, why)| (key.clone(), Err(Error::new(ErrorKind::InvalidData, why))));
            found.extend(counters.chain(unreadable).filter(|(key, _)| is_wanted(key.as_str())));
            while found.len() > request.limit() {
                has_more = found.pop_last().is_some();
            }
            next = page.cursor().map(|cursor| reading.with_cursor(cursor));
        }
        let cursor = found.keys().next_back().filter(|_| has_more).map(Key::to_string);
        Page::from_results(found, cursor)
    }

    async fn read_page(&self, request: PageRequest) -> Result<Page> {
        self.service.turns.operator.run(|store| async move { store.list(&request).await }).await
    }
}
