use std::sync::Arc;

use leaf_any::backend::{Counter, PageRequest, SegmentStore};
use serde::Serialize;

use crate::progress::Progress;

/// No key gets this far by being used. It is the most that a double counts to.
const UNREACHABLE_ID: i64 = (1 << 53) - 1;

pub type Store = Arc<dyn SegmentStore>;

/// Whether the counter is at its limit, and that limit is too high to have been reached by use.
pub fn is_retired(counter: &Counter) -> bool {
    counter.room() == 0 && counter.ceiling() >= UNREACHABLE_ID
}

/// The counters whose keys start with `prefix`.
pub async fn all_counters(store: &Store, prefix: &str) -> leaf_any::Result<Vec<Counter>> {
    let mut request = PageRequest::default().with_limit(usize::MAX);
    let mut counters: Vec<Counter> = Vec::new();
    let progress = Progress::new("Reading", None);
    loop {
        let page = store.list(&request).await?;
        counters.extend(
            page.counters().iter().filter(|it| it.key().as_str().starts_with(prefix)).cloned(),
        );
        progress.add(page.counters().len());
        let Some(cursor) = page.cursor() else { return Ok(counters) };
        request = request.with_cursor(cursor);
    }
}

/// A counter as JSON. IDs are strings, because many readers round numbers above 2^53.
#[derive(Serialize)]
pub struct CounterJson<'a> {
    key: &'a str,
    next_id: String,
    step: Option<i64>,
    description: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    retired: bool,
}

impl<'a> From<&'a Counter> for CounterJson<'a> {
    fn from(counter: &'a Counter) -> Self {
        Self {
            key: counter.key().as_str(),
            next_id: counter.next_id().to_string(),
            step: counter.step(),
            description: counter.description(),
            retired: is_retired(counter),
        }
    }
}
