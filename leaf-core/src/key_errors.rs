//! The errors that are about one key.

use std::fmt;

use crate::{Error, ErrorKind, Key, error::Facts};

impl Error {
    /// The error for a key that has no counter.
    pub fn unknown_key(key: &Key) -> Self {
        let message = format!(
            "the store has no key {key:?}: create it if it is new; if it was lost, create it \
             with a first ID above every ID issued"
        );
        Self::new(ErrorKind::UnknownKey, message).about(key.as_str(), Facts::None)
    }

    /// The error for a stored value that is not a counter.
    pub fn invalid_counter(key: &Key, found: impl fmt::Display) -> Self {
        let found: String = found.to_string().chars().take(64).collect();
        let message = format!(
            "the counter of key {key:?} is {found}, not a whole number from 0 to {}: set it \
             above every ID issued",
            i64::MAX
        );
        Self::new(ErrorKind::InvalidData, message).about(key.as_str(), Facts::None)
    }

    /// The error for a key that another client has locked or is changing. Nothing was reserved,
    /// and the call can be made again.
    ///
    /// ```
    /// let error = leaf_core::Error::busy(&"orders".parse()?);
    /// assert!(error.is_busy() && error.is_retryable());
    /// # Ok::<(), leaf_core::Error>(())
    /// ```
    pub fn busy(key: &Key) -> Self {
        let message = format!(
            "another client holds key {key:?}: if this lasts, look for a transaction that has \
             locked it"
        );
        Self::new(ErrorKind::Unavailable, message).about(key.as_str(), Facts::Busy)
    }

    /// Says which key the error is about. The allocator then takes a denial to be that key's alone.
    ///
    /// ```
    /// # use leaf_core::{Error, ErrorKind, Key};
    /// let error = Error::new(ErrorKind::Denied, "not yours").with_key(&Key::new("orders")?);
    /// assert_eq!(error.key(), Some("orders"));
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn with_key(self, key: &Key) -> Self {
        let facts = self.facts();
        self.about(key.as_str(), facts)
    }

    pub(crate) fn exhausted(key: &Key, left: u64) -> Self {
        let (state, or_else) = match left {
            0 => (
                "no IDs left".to_owned(),
                "; if the key was retired, use the store that it moved to",
            ),
            _ => (format!("only {left} IDs left"), ""),
        };
        let message = format!(
            "key {key:?} has {state} under its ceiling: raise the ceiling or widen the \
             column{or_else}"
        );
        Self::new(ErrorKind::Exhausted, message)
            .about(key.as_str(), Facts::Exhausted { ids_left: left })
    }

    pub(crate) fn not_copied(key: &Key, next: i64, to: impl fmt::Display) -> Self {
        let message = format!(
            "key {key:?} is retired or at its column's limit, at {next}, so it is not copied to \
             {to}: if it is still needed, create or raise it there above every ID issued"
        );
        Self::new(ErrorKind::Exhausted, message)
            .about(key.as_str(), Facts::Exhausted { ids_left: 0 })
    }

    /// The error for a counter that was found at `next`, though IDs below `mark` may be in use.
    ///
    /// ```
    /// let error = leaf_core::Error::moved_back(&"orders".parse()?, 300, 500);
    /// assert_eq!(error.ids_at_risk(), Some(300..500));
    /// # Ok::<(), leaf_core::Error>(())
    /// ```
    pub fn moved_back(key: &Key, next: i64, mark: i64) -> Self {
        let message = format!(
            "the counter of key {key:?} moved back: it is at {next}, and IDs below {mark} may be \
             in use; raise it to at least {mark}, with a margin for other processes, then resume"
        );
        let facts = Facts::MovedBack { found: next, lowest_safe: mark };
        Self::new(ErrorKind::CounterMovedBack, message).about(key.as_str(), facts)
    }

    pub(crate) fn starts_below_floor(key: &Key, first_id: i64, floor: i64) -> Self {
        let message = format!(
            "the store has no key {key:?}, and it would start at {first_id}, below the floor: \
             create it with a first ID of at least {floor}, above every ID issued"
        );
        let facts = Facts::MovedBack { found: first_id, lowest_safe: floor };
        Self::new(ErrorKind::CounterMovedBack, message).about(key.as_str(), facts)
    }
}
