use std::{borrow::Borrow, fmt, str::FromStr, sync::Arc};

use crate::{Error, MAX_BATCH, MAX_ID, Result};

pub(crate) const DEFAULT_STEP: u64 = 1000;
const INTERNAL_PREFIX: &str = "~leaf/";
const MAX_KEY_BYTES: usize = 128;
/// The width of `description` in Meituan Leaf's table.
const MAX_DESCRIPTION_CHARS: usize = 256;

/// A counter's name: 1 to 128 bytes of UTF-8, no control characters, no space at either end.
///
/// Every backend compares keys byte for byte.
///
/// ```
/// # use leaf_core::*;
/// assert_eq!(Key::new("订单:eu")?.as_str(), "订单:eu");
/// assert!("orders ".parse::<Key>().is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Key(Arc<str>);

impl Key {
    /// Checks a name.
    ///
    /// # Errors
    /// `InvalidInput`, naming the rule that it breaks.
    pub fn new(name: impl AsRef<str>) -> Result<Self> {
        let name = name.as_ref();
        let fault = if name.is_empty() || name.len() > MAX_KEY_BYTES {
            format!("a key is 1 to {MAX_KEY_BYTES} bytes long, not {}", name.len())
        } else if name.contains(char::is_control) {
            format!("key {name:?} has a control character")
        } else if name.trim() != name {
            format!("key {name:?} starts or ends with a space")
        } else {
            return Ok(Self(name.into()));
        };
        Err(Error::invalid(fault))
    }

    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether the name begins with `~leaf/`, as those of Leaf's own records do. No listing shows
    /// them, and no IDs can be drawn from them.
    pub fn is_internal(&self) -> bool {
        self.0.starts_with(INTERNAL_PREFIX)
    }

    /// [`new`](Self::new) for a name that a user gave.
    ///
    /// ```
    /// # use leaf_core::Key;
    /// assert!(Key::of_user("orders").is_ok() && Key::of_user("~leaf/orders").is_err());
    /// ```
    ///
    /// # Errors
    /// Also `InvalidInput` if the name is [internal](Self::is_internal).
    pub fn of_user(name: impl AsRef<str>) -> Result<Self> {
        let key = Self::new(name)?;
        if key.is_internal() {
            let why = format!(
                "key {key:?} begins with {INTERNAL_PREFIX}, which is for Leaf's own records"
            );
            return Err(Error::invalid(why));
        }
        Ok(key)
    }
}

impl AsRef<str> for Key {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Key {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl FromStr for Key {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::new(name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// How a key starts if it has to be created. It never changes a key that exists.
///
/// ```
/// # use leaf_core::*;
/// NewKey::default().with_first_id(10_000).with_step(50).with_description("Shop orders").validate()?;
/// assert!(NewKey::default().with_first_id(0).validate().is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct NewKey {
    first_id: i64,
    step: i64,
    description: Option<String>,
    ignores_history: bool,
}

impl Default for NewKey {
    /// First ID 1, stored step 1000, no description.
    fn default() -> Self {
        Self {
            first_id: 1,
            step: DEFAULT_STEP.cast_signed(),
            description: None,
            ignores_history: false,
        }
    }
}

impl NewKey {
    /// Sets the first ID, from 1 to [`MAX_ID`].
    #[must_use]
    pub fn with_first_id(self, first_id: i64) -> Self {
        Self { first_id, ..self }
    }

    /// Sets the stored step, from 1 to 10^9. A layout without a step drops it.
    #[must_use]
    pub fn with_step(self, step: i64) -> Self {
        Self { step, ..self }
    }

    /// Sets a note for people, of at most 256 characters. A layout without one drops it.
    #[must_use]
    pub fn with_description(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }

    /// Lets it into a store whose [history](crate::backend::History) has changed. That is for making
    /// a lost key again, above every ID issued.
    #[must_use]
    pub fn ignoring_history(self) -> Self {
        Self { ignores_history: true, ..self }
    }

    /// Whether a store must skip the check of its mark.
    pub fn ignores_history(&self) -> bool {
        self.ignores_history
    }

    /// The first ID.
    pub fn first_id(&self) -> i64 {
        self.first_id
    }

    /// The step to store.
    pub fn step(&self) -> i64 {
        self.step
    }

    /// The note for people.
    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }

    /// Checks the limits. A store calls this before it creates anything.
    ///
    /// # Errors
    /// `InvalidInput`, naming the field.
    pub fn validate(&self) -> Result<()> {
        check_id("the first ID", self.first_id)?;
        check_stored_step(self.step)?;
        let description = self.description().unwrap_or_default();
        if description.chars().count() > MAX_DESCRIPTION_CHARS
            || description.contains(char::is_control)
        {
            return Err(Error::invalid(format!(
                "a description is at most {MAX_DESCRIPTION_CHARS} characters, with no control \
                 characters"
            )));
        }
        Ok(())
    }
}

pub(crate) fn check_id(what: &str, id: i64) -> Result<()> {
    check_up_to(what, id, MAX_ID)
}

/// The limit also fits the Java `int` that Meituan Leaf reads it as.
pub(crate) fn check_stored_step(step: i64) -> Result<()> {
    check_up_to("the stored step", step, MAX_BATCH.cast_signed())
}

pub(crate) fn check_up_to<N>(what: &str, value: N, most: N) -> Result<()>
where
    N: Copy + fmt::Display + From<u8> + PartialOrd,
{
    if (N::from(1)..=most).contains(&value) {
        return Ok(());
    }
    Err(Error::invalid(format!("{what} must be from 1 to {most}, not {value}")))
}
