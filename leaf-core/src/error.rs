use std::{error::Error as StdError, fmt, sync::Arc};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in a form to match on.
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
    /// The counter is below the floor or below a range already reserved.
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
#[derive(Clone)]
pub struct Error(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    retryable: bool,
    message: String,
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

impl Error {
    /// Makes an error. `TimedOut` and `Unavailable` are retryable and the other kinds are not.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        // A server's text must not break a log line or steer a terminal.
        let message = message.into().replace(char::is_control, " ");
        let retryable = matches!(kind, ErrorKind::TimedOut | ErrorKind::Unavailable);
        Self(Arc::new(Inner { kind, retryable, message, source: None }))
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

    /// Makes an error of the kind `InvalidInput`.
    ///
    /// ```
    /// # use leaf_core::{Error, ErrorKind};
    /// assert_eq!(Error::invalid("the URL names no host").kind(), ErrorKind::InvalidInput);
    /// ```
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn no_runtime() -> Self {
        let message = "no tokio runtime is running for this key: open keys inside a runtime, \
                       and keep that runtime alive";
        let mut error = Self::new(ErrorKind::Unavailable, message);
        Arc::make_mut(&mut error.0).retryable = false;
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
