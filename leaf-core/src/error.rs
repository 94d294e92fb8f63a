use std::{error::Error as StdError, fmt, ops::Range, sync::Arc};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in a form to match on.
///
/// ```
/// # use leaf_core::*;
/// assert_eq!(Key::new("").unwrap_err().kind(), ErrorKind::InvalidInput);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The store has no counter for the key.
    UnknownKey,
    /// An argument, an option or the URL is wrong.
    InvalidInput,
    /// Too few IDs are left under the ceiling.
    Exhausted,
    /// The deadline passed while the call waited for the store.
    TimedOut,
    /// The store cannot be reached or cannot write now, or the runtime is gone.
    Unavailable,
    /// The counter is below the floor or below a range already reserved, or
    /// [the whole store was set back](Error::is_history_change).
    CounterMovedBack,
    /// An ordinary restart or an eviction would lose the store's counters.
    UnsafeStore,
    /// The store refused the credentials, or they lack a grant.
    Denied,
    /// What is stored is not a usable counter.
    InvalidData,
}

/// Every failure of the allocator and its stores.
///
/// The message is one line that already includes the cause. [`source`](StdError::source) gives
/// the driver's own error, whose type may change in any release.
///
/// ```
/// # use leaf_core::*;
/// let error = Error::new(ErrorKind::Unavailable, "the store is restarting");
/// assert!(error.is_retryable());
/// assert_eq!(error.to_string(), "the store is restarting");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Error(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    retryable: bool,
    message: String,
    source: Option<Arc<dyn StdError + Send + Sync>>,
    key: Option<Box<str>>,
    facts: Facts,
}

/// What the message says beyond the kind and the key.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Facts {
    None,
    Exhausted { ids_left: u64 },
    MovedBack { found: i64, lowest_safe: i64 },
    Busy,
    Overloaded,
    NoRuntime,
}

impl Error {
    /// Makes an error. `TimedOut` and `Unavailable` are retryable and the other kinds are not.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        // A server's text must not break a log line or steer a terminal.
        let message = message.into().replace(char::is_control, " ");
        let retryable = matches!(kind, ErrorKind::TimedOut | ErrorKind::Unavailable);
        Self(Arc::new(Inner {
            kind,
            retryable,
            message,
            source: None,
            key: None,
            facts: Facts::None,
        }))
    }

    /// Keeps the driver's error as the source.
    #[must_use]
    pub fn with_source(mut self, source: impl StdError + Send + Sync + 'static) -> Self {
        Arc::make_mut(&mut self.0).source = Some(Arc::new(source));
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether the same call may succeed later with nobody stepping in.
    pub fn is_retryable(&self) -> bool {
        self.0.retryable
    }

    /// The key that the error is about, if it is about one.
    ///
    /// ```
    /// # use leaf_core::{Allocator, MemoryStore};
    /// # #[tokio::main] async fn main() {
    /// let error = Allocator::new(MemoryStore::new()).sequence("odrers").await.unwrap_err();
    /// assert_eq!(error.key(), Some("odrers"));
    /// # }
    /// ```
    pub fn key(&self) -> Option<&str> {
        self.0.key.as_deref()
    }

    /// For `Exhausted`, how many IDs a smaller request could still have had.
    ///
    /// ```
    /// # use leaf_core::{Allocator, MemoryStore, NewKey};
    /// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
    /// let allocator = Allocator::builder(MemoryStore::new()).ceiling(99).build()?;
    /// let seats = allocator.sequence_or_create("seats", NewKey::default()).await?;
    /// assert_eq!(seats.next_ids(100).await.unwrap_err().ids_left(), Some(99));
    /// # Ok(()) }
    /// ```
    pub fn ids_left(&self) -> Option<u64> {
        match self.0.facts {
            Facts::Exhausted { ids_left } => Some(ids_left),
            _ => None,
        }
    }

    /// For `CounterMovedBack`, the IDs that the store takes to be free although they may be in
    /// use. The counter was found at the range's start, and must be raised to at least its end.
    ///
    /// ```
    /// # use leaf_core::{Allocator, MemoryStore, NewKey};
    /// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
    /// let allocator = Allocator::builder(MemoryStore::new()).floor(5000).build()?;
    /// let error = allocator.sequence_or_create("orders", NewKey::default()).await.unwrap_err();
    /// assert_eq!(error.ids_at_risk(), Some(1..5000));
    /// # Ok(()) }
    /// ```
    pub fn ids_at_risk(&self) -> Option<Range<i64>> {
        match self.0.facts {
            Facts::MovedBack { found, lowest_safe } => Some(found..lowest_safe),
            _ => None,
        }
    }

    /// Whether another client holds the key, while the store itself is well. Such an error is
    /// made by [`busy`](Self::busy), which has an example.
    pub fn is_busy(&self) -> bool {
        self.0.facts == Facts::Busy
    }

    /// The error of a store that no longer matches its mark. `what` says what changed, as in "a
    /// replica was promoted".
    pub fn history_changed(what: impl fmt::Display) -> Self {
        let message = format!(
            "the store has stopped, because {what}, so its counters may have moved back: run \
             `leaf recover`, and processes then go on by themselves"
        );
        Self::new(ErrorKind::CounterMovedBack, message)
    }

    /// Whether the whole store has stopped, and not one key. Buffered IDs are still issued, and
    /// calls succeed again after a [`Recovery`](crate::Recovery), with no `resume`.
    ///
    /// ```
    /// # use leaf_core::Error;
    /// assert!(Error::history_changed("a dump was restored").is_history_change());
    /// assert!(!Error::moved_back(&"orders".parse()?, 300, 500).is_history_change());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn is_history_change(&self) -> bool {
        self.kind() == ErrorKind::CounterMovedBack && self.key().is_none()
    }

    /// Whether a call timed out in the queue, behind other keys, while the store was answering.
    /// Trying again helps, and looking for a fault in the store does not.
    ///
    /// ```
    /// # use leaf_core::{Allocator, MemoryStore, NewKey};
    /// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
    /// # let allocator = Allocator::new(MemoryStore::new());
    /// let sequence = loop {
    ///     match allocator.sequence_or_create("tenant-7", NewKey::default()).await {
    ///         Err(error) if error.is_overloaded() => continue,
    ///         opened => break opened?,
    ///     }
    /// };
    /// assert_eq!(sequence.next_id().await?, 1);
    /// # Ok(()) }
    /// ```
    pub fn is_overloaded(&self) -> bool {
        self.0.facts == Facts::Overloaded
    }

    /// Whether the error could have met any key, because the store is away or refuses everything.
    ///
    /// ```
    /// # use leaf_core::{Error, ErrorKind, Key};
    /// let denial = Error::new(ErrorKind::Denied, "not yours");
    /// assert!(denial.blames_the_store());
    /// assert!(!denial.with_key(&Key::new("orders")?).blames_the_store());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn blames_the_store(&self) -> bool {
        (self.is_retryable() && !self.is_busy())
            || self.is_history_change()
            || (matches!(self.kind(), ErrorKind::Denied | ErrorKind::UnsafeStore)
                && self.key().is_none())
    }

    pub(crate) fn facts(&self) -> Facts {
        self.0.facts
    }

    pub(crate) fn about(mut self, key: &str, facts: Facts) -> Self {
        let inner = Arc::make_mut(&mut self.0);
        (inner.key, inner.facts) = (Some(key.into()), facts);
        self
    }

    /// Says in the message where the error arose.
    pub(crate) fn within(mut self, place: impl fmt::Display) -> Self {
        let inner = Arc::make_mut(&mut self.0);
        inner.message = format!("in {place}: {}", inner.message);
        self
    }

    /// Makes an error of the kind `InvalidInput`.
    ///
    /// ```
    /// # use leaf_core::{Error, ErrorKind};
    /// assert_eq!(Error::invalid("the URL names no host").kind(), ErrorKind::InvalidInput);
    /// ```
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    /// `what` is the answer, as in "a read of one key with another".
    pub(crate) fn backend_fault(what: String) -> Self {
        let message = format!("the store answered {what}: this is a fault in the backend");
        Self::new(ErrorKind::InvalidData, message)
    }

    pub(crate) fn no_runtime() -> Self {
        let message = "no tokio runtime is running for this key: call from inside one, name one \
                       with the builder, or use blocking::Allocator";
        Self::lasting(message, Facts::NoRuntime)
    }

    #[cold]
    pub(crate) fn forked() -> Self {
        let message = "this process was forked, and the allocator and its store are the \
                       parent's: connect anew after the fork, or use blocking::Allocator";
        Self::lasting(message, Facts::None)
    }

    pub(crate) fn lacks_a_runtime(&self) -> bool {
        self.0.facts == Facts::NoRuntime
    }

    /// An `Unavailable` that no retry cures.
    fn lasting(message: &str, facts: Facts) -> Self {
        let mut error = Self::new(ErrorKind::Unavailable, message);
        let inner = Arc::make_mut(&mut error.0);
        (inner.retryable, inner.facts) = (false, facts);
        error
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Not the source: a driver's `Debug` may show its connection options.
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
