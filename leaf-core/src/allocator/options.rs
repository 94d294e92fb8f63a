use std::{
    num::NonZeroU32,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use crate::{Error, MAX_ID, Policy, Result, buffer::Settings, key::check_id, queue::MAX_TIMEOUT};

/// Settings for one key. Whatever is left unset comes from the allocator's defaults.
///
/// ```
/// # use leaf_core::*;
/// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
/// # let allocator = Allocator::new(MemoryStore::new());
/// let options = Options::default().ceiling(2);
/// let seats = allocator.sequence_or_create_with("seats", NewKey::default(), options).await?;
/// assert_eq!(Vec::from_iter(seats.next_ids(2).await?), [1, 2]);
/// assert_eq!(seats.next_id().await.unwrap_err().kind(), ErrorKind::Exhausted);
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Options {
    policy: Option<Policy>,
    timeout: Option<Duration>,
    ceiling: Option<i64>,
    floor: Option<i64>,
    is_given_at_every_open: bool,
    revision: Option<Revision>,
}

/// Says which of two [`Options`] is the later, for a program that reloads its settings.
/// [`Allocator::revise`](crate::Allocator::revise) has an example.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Revision(NonZeroU32);

impl Revision {
    /// One that is later than every other so far.
    pub fn next() -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        Self(NonZeroU32::MIN.saturating_add(MADE.fetch_add(1, Relaxed)))
    }
}

impl Options {
    /// Lets these options replace those of an earlier revision on a key that is open, and give way
    /// to those of a later one. Without revisions, other options for an open key are an error.
    #[must_use]
    pub fn revision(self, revision: Revision) -> Self {
        Self { revision: Some(revision), ..self }
    }

    /// When to reserve and how much. The default is [`Policy::adaptive`].
    #[must_use]
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy: Some(policy), ..self }
    }

    /// How long a call may wait for the store: 5 seconds by default, a day at most. Opening
    /// a key takes up to three round trips within it.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// The highest ID to issue: say `i32::MAX` for an `INT` column, or 2^53 - 1 for JavaScript.
    #[must_use]
    pub fn ceiling(self, ceiling: i64) -> Self {
        Self { ceiling: Some(ceiling), ..self }
    }

    /// The lowest ID to issue. A counter below it gives `CounterMovedBack`, so that a fresh
    /// process notices a lost or restored counter.
    #[must_use]
    pub fn floor(self, floor: i64) -> Self {
        Self { floor: Some(floor), ..self }
    }

    /// Promises that the key is never opened without these options. It can then be
    /// [closed when idle](crate::AllocatorBuilder::close_idle_after) though it has a ceiling or a
    /// floor of its own, which closing forgets.
    #[must_use]
    #[doc(hidden)]
    pub fn given_at_every_open(self) -> Self {
        Self { is_given_at_every_open: true, ..self }
    }

    /// Checks the limits, as opening a key would under the default options.
    ///
    /// ```
    /// assert!(leaf_core::Options::default().floor(9).ceiling(5).validate().is_err());
    /// ```
    ///
    /// # Errors
    /// `InvalidInput`, naming the option that is out of range.
    pub fn validate(&self) -> Result<()> {
        self.over(Settings::default()).map(drop)
    }

    pub(crate) fn over(self, defaults: Settings) -> Result<Settings> {
        let settings = Settings {
            policy: self.policy.unwrap_or(defaults.policy),
            timeout: self.timeout.unwrap_or(defaults.timeout),
            ceiling: self.ceiling.map_or(defaults.ceiling, |ceiling| ceiling.min(MAX_ID)),
            floor: self.floor.unwrap_or(defaults.floor),
            is_given_at_every_open: self.is_given_at_every_open,
            revision: self.revision,
        };
        let Settings { policy, timeout, ceiling, floor, .. } = settings;
        policy.validate()?;
        check_id("the ceiling", ceiling)?;
        check_id("the floor", floor)?;
        if floor > ceiling {
            return Err(Error::invalid(format!(
                "the floor, {floor}, is above the ceiling, {ceiling}"
            )));
        }
        if timeout.is_zero() || timeout > MAX_TIMEOUT {
            return Err(Error::invalid(format!(
                "the timeout must be above zero and at most a day, not {timeout:?}"
            )));
        }
        Ok(settings)
    }
}
