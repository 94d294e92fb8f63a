use super::Counter;
use crate::{Error, ErrorKind, Key, Result};

const DEFAULT_LIMIT: usize = 1000;
const MAX_LIMIT: usize = 10_000;

/// Which counters to list. The default is the first 1000.
///
/// ```
/// # use leaf_core::{*, backend::*};
/// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
/// # let allocator = Allocator::new(MemoryStore::new());
/// # let orders = allocator.sequence_or_create("orders", NewKey::default()).await?;
/// # let store = allocator.store();
/// let (mut request, mut keys) = (PageRequest::default().with_limit(100), 0);
/// loop {
///     let page = store.list(&request).await?;
///     keys += page.counters().len();
///     let Some(cursor) = page.cursor() else { break };
///     request = request.with_cursor(cursor);
/// }
/// assert_eq!(keys, 1);
/// # Ok(()) }
/// ```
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
///
/// ```
/// # use leaf_core::{*, backend::*};
/// let full = Page::by_key(&PageRequest::default().with_limit(1), vec![Counter::new("a".parse()?, 1)]);
/// assert_eq!(full.cursor(), Some("a"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Page {
    counters: Vec<Counter>,
    unreadable: Vec<(Key, String)>,
    cursor: Option<String>,
}

impl Page {
    /// A page, with the cursor for the next one if there may be more. Like the other constructors,
    /// it leaves out [internal](Key::is_internal) keys.
    pub fn new(mut counters: Vec<Counter>, cursor: Option<String>) -> Self {
        counters.retain(|counter| !counter.key().is_internal());
        Self { counters, unreadable: Vec::new(), cursor }
    }

    /// A page of what reading each key gave. [`unreadable`](Self::unreadable) has an example.
    ///
    /// # Errors
    /// A key's own error, unless that is `InvalidData`, which lists the key as unreadable.
    pub fn from_results(
        results: impl IntoIterator<Item = (Key, Result<Counter>)>,
        cursor: Option<String>,
    ) -> Result<Self> {
        let mut page = Self::new(Vec::new(), cursor);
        for (key, result) in results {
            match result {
                _ if key.is_internal() => {}
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    page.unreadable.push((key, error.to_string()));
                }
                result => page.counters.push(result?),
            }
        }
        Ok(page)
    }

    /// A page from a store that lists in key order, and takes the last key as its cursor.
    pub fn by_key(request: &PageRequest, counters: Vec<Counter>) -> Self {
        let last = counters.last().filter(|_| counters.len() >= request.limit);
        let cursor = last.map(|counter| counter.key().to_string());
        Self::new(counters, cursor)
    }

    /// The counters.
    pub fn counters(&self) -> &[Counter] {
        &self.counters
    }

    /// The keys that are no usable counters, each with the reason.
    ///
    /// ```
    /// # use leaf_core::{Error, Key, backend::Page};
    /// let key = Key::new("orders")?;
    /// let read = [(key.clone(), Err(Error::invalid_counter(&key, "NULL")))];
    /// let page = Page::from_results(read, None)?;
    /// assert_eq!(page.unreadable()[0].0, key);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn unreadable(&self) -> &[(Key, String)] {
        &self.unreadable
    }

    /// Each key with its counter, or with the reason that it has none.
    #[doc(hidden)]
    pub fn results(&self) -> impl Iterator<Item = (Key, Result<Counter>)> {
        let counters =
            self.counters.iter().map(|counter| (counter.key().clone(), Ok(counter.clone())));
        let unreadable = self
            .unreadable
            .iter()
            .map(|(key, why)| (key.clone(), Err(Error::new(ErrorKind::InvalidData, why))));
        counters.chain(unreadable)
    }

    /// The cursor for the next page, or `None` on the last.
    pub fn cursor(&self) -> Option<&str> {
        self.cursor.as_deref()
    }
}
