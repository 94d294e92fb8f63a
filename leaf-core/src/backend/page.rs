use super::Counter;

const DEFAULT_LIMIT: usize = 1000;
const MAX_LIMIT: usize = 10_000;

/// Which counters to list. The default is the first 1000.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct PageRequest {
    cursor: Option<String>,
    limit: usize,
}

impl Default for PageRequest {
    fn default() -> Self {
        Self { cursor: None, limit: DEFAULT_LIMIT }
    }
}

impl PageRequest {
    /// Continues from the cursor of an earlier [`Page`].
    #[must_use]
    pub fn with_cursor(self, cursor: impl Into<String>) -> Self {
        Self { cursor: Some(cursor.into()), ..self }
    }

    /// Sets the most counters that the page may hold, kept from 1 to 10,000.
    #[must_use]
    pub fn with_limit(self, limit: usize) -> Self {
        Self { limit: limit.clamp(1, MAX_LIMIT), ..self }
    }

    /// Where to continue. Only the store knows what it means.
    pub fn cursor(&self) -> Option<&str> {
        self.cursor.as_deref()
    }

    /// The most counters that the page may hold.
    pub fn limit(&self) -> usize {
        self.limit
    }
}

/// Some of a store's counters. A page can be short or empty without being the last.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Page {
    counters: Vec<Counter>,
    cursor: Option<String>,
}

impl Page {
    /// A page, with the cursor for the next one if there may be more.
    pub fn new(counters: Vec<Counter>, cursor: Option<String>) -> Self {
        Self { counters, cursor }
    }

    /// A page from a store that lists in key order, and takes the last key as its cursor.
    pub fn by_key(request: &PageRequest, counters: Vec<Counter>) -> Self {
        let last = counters.last().filter(|_| counters.len() >= request.limit);
        let cursor = last.map(|counter| counter.key().to_string());
        Self { counters, cursor }
    }

    /// The counters.
    pub fn counters(&self) -> &[Counter] {
        &self.counters
    }

    /// The cursor for the next page, or `None` on the last.
    pub fn cursor(&self) -> Option<&str> {
        self.cursor.as_deref()
    }
}
