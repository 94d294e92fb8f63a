//! What a forked child must leave alone.
//!
//! The child has a copy of every buffer, and shares the parent's sockets. It has none of the
//! parent's other threads, so a lock that one of them held stays locked. Therefore it takes no
//! inherited lock, and drops nothing: dropping a socket would cancel the parent's interest in it.

use std::fmt;

use crate::{Error, Result};

/// The process in which something was made.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origin(forkguard::Guard);

impl Origin {
    /// Whether this process was forked since. It is one load and one comparison.
    #[inline(always)]
    pub fn is_an_ancestor(&self) -> bool {
        self.0.clone().detected_fork()
    }

    pub fn check(&self) -> Result<()> {
        if self.is_an_ancestor() { Err(Error::forked()) } else { Ok(()) }
    }
}

/// A value, such as a connection, that only the process which made it may use. A forked child
/// gets an error in its place, and never drops it.
///
/// ```
/// let connection = leaf_core::backend::ProcessBound::new("a socket");
/// assert_eq!(*connection.get()?, "a socket");
/// # Ok::<(), leaf_core::Error>(())
/// ```
pub struct ProcessBound<T> {
    origin: Origin,
    /// `None` only while it is dropped.
    value: Option<T>,
}

impl<T> ProcessBound<T> {
    /// Binds the value to this process.
    pub fn new(value: T) -> Self {
        Self { origin: Origin::default(), value: Some(value) }
    }

    /// The value.
    ///
    /// # Errors
    /// `Unavailable`, and not retryable, in a forked child.
    #[inline]
    pub fn get(&self) -> Result<&T> {
        self.if_ours().ok_or_else(Error::forked)
    }

    #[inline]
    pub(crate) fn if_ours(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| !self.origin.is_an_ancestor())
    }

    /// The value even in a child, which may only read what is not behind a lock.
    pub(crate) fn inherited(&self) -> Option<&T> {
        self.value.as_ref()
    }
}

impl<T> Drop for ProcessBound<T> {
    fn drop(&mut self) {
        if self.origin.is_an_ancestor() {
            std::mem::forget(self.value.take());
        }
    }
}

impl<T> fmt::Debug for ProcessBound<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProcessBound").finish_non_exhaustive()
    }
}
