use crate::{
    Key, MAX_ID, NewKey, Result, ids,
    key::{check_stored_step, check_up_to},
};

/// A key's state in the store.
///
/// ```
/// # use leaf_core::{*, backend::*};
/// let counter = Counter::new("seats".parse()?, 91).with_ceiling(100);
/// assert_eq!((counter.next_id(), counter.room()), (91, 10));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Counter {
    key: Key,
    next_id: i64,
    step: Option<i64>,
    description: Option<String>,
    ceiling: i64,
}

impl Counter {
    /// A counter whose next free ID is `next_id`.
    pub fn new(key: Key, next_id: i64) -> Self {
        Self { key, next_id, step: None, description: None, ceiling: MAX_ID }
    }

    /// The counter that a new key starts with.
    pub fn starting(key: &Key, new: &NewKey) -> Self {
        Self::new(key.clone(), new.first_id())
            .with_step(Some(new.step()))
            .with_description(new.description().map(str::to_owned))
    }

    /// Sets the next free ID.
    #[must_use]
    pub fn with_next_id(self, next_id: i64) -> Self {
        Self { next_id, ..self }
    }

    /// Sets the stored step, as found.
    #[must_use]
    pub fn with_step(self, step: Option<i64>) -> Self {
        Self { step, ..self }
    }

    /// Sets the note for people.
    #[must_use]
    pub fn with_description(self, description: Option<String>) -> Self {
        Self { description, ..self }
    }

    /// Lowers the highest ID, for a column or type that holds less than an `i64`.
    #[must_use]
    pub fn with_ceiling(self, ceiling: i64) -> Self {
        Self { ceiling: ceiling.min(self.ceiling), ..self }
    }

    /// The key.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// The next free ID.
    pub fn next_id(&self) -> i64 {
        self.next_id
    }

    /// The stored step, if the layout has one.
    pub fn step(&self) -> Option<i64> {
        self.step
    }

    /// The note for people.
    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }

    /// The highest ID that the stored type lets this counter reserve.
    pub fn ceiling(&self) -> i64 {
        self.ceiling
    }

    /// How many IDs are left under [`ceiling`](Self::ceiling).
    pub fn room(&self) -> u64 {
        ids::room(self.next_id, self.ceiling)
    }

    /// Whether the counter was used up on purpose, as `leaf retire` does: it is at its limit, and
    /// that is 2^53 − 1 or more, which no key reaches by use.
    ///
    /// ```
    /// # use leaf_core::backend::Counter;
    /// assert!(Counter::new("orders".parse()?, i64::MAX).is_retired());
    /// # Ok::<(), leaf_core::Error>(())
    /// ```
    pub fn is_retired(&self) -> bool {
        // No key gets this far by being used. It is the most that a double counts to.
        const UNREACHABLE_ID: i64 = (1 << 53) - 1;
        self.room() == 0 && self.ceiling >= UNREACHABLE_ID
    }
}

/// An update to a counter. The default changes nothing.
///
/// ```
/// # use leaf_core::{*, backend::*};
/// let counter = Counter::new("orders".parse()?, 900);
/// assert_eq!(Change::default().with_next_id(500).applied_to(counter).next_id(), 900);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Change {
    next_id: Option<i64>,
    step: Option<i64>,
}

impl Change {
    /// Raises the next free ID to at least this. A higher counter stays as it is.
    #[must_use]
    pub fn with_next_id(self, next_id: i64) -> Self {
        Self { next_id: Some(next_id), ..self }
    }

    /// Sets the stored step, from 1 to 10^9.
    #[must_use]
    pub fn with_step(self, step: i64) -> Self {
        Self { step: Some(step), ..self }
    }

    /// The least that the next free ID must become.
    pub fn next_id(&self) -> Option<i64> {
        self.next_id
    }

    /// The new stored step.
    pub fn step(&self) -> Option<i64> {
        self.step
    }

    /// Checks the limits. A store calls this before it writes.
    ///
    /// # Errors
    /// `InvalidInput`, naming the field.
    pub fn validate(&self) -> Result<()> {
        self.next_id.map_or(Ok(()), |id| check_up_to("the next free ID", id, i64::MAX))?;
        self.step.map_or(Ok(()), check_stored_step)
    }

    /// What `counter` becomes.
    pub fn applied_to(&self, counter: Counter) -> Counter {
        Counter {
            next_id: self.next_id.map_or(counter.next_id, |id| id.max(counter.next_id)),
            step: self.step.or(counter.step),
            ..counter
        }
    }
}
