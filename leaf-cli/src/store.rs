use std::sync::Arc;

use leaf_any::backend::{Counter, PageRequest, SegmentStore};
use serde::Serialize;

use crate::{complaint, progress::Progress};

const DEFAULT_FILE: &str = "leaf.db";

pub type Store = Arc<dyn SegmentStore>;

/// The URL that was given, or else the default.
pub fn url(given: Option<String>) -> anyhow::Result<String> {
    if let Some(url) = given {
        return Ok(url);
    }
    // Another folder means another counter, which must not come as a surprise.
    let path = std::path::absolute(DEFAULT_FILE)?;
    complaint::say(&format!("using sqlite://{} (see --store)", path.display()));
    Ok(format!("sqlite://{DEFAULT_FILE}"))
}

pub async fn all_counters(store: &Store) -> leaf_any::Result<Vec<Counter>> {
    let mut request = PageRequest::default().with_limit(usize::MAX);
    let mut counters: Vec<Counter> = Vec::new();
    let progress = Progress::new("Reading", None);
    loop {
        let page = store.list(&request).await?;
        counters.extend_from_slice(page.counters());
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
}

impl<'a> From<&'a Counter> for CounterJson<'a> {
    fn from(counter: &'a Counter) -> Self {
        Self {
            key: counter.key().as_str(),
            next_id: counter.next_id().to_string(),
            step: counter.step(),
            description: counter.description(),
        }
    }
}
