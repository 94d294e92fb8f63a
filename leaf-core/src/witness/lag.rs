//! A key that is lower on one store than on the other.

use std::{cmp::Ordering, time::Duration};

use super::member::Side;
use crate::{Error, Key, NewKey, Result, backend::Counter, key::check_stored_step};

/// Long enough for a reservation that one store has granted to reach the other.
pub(super) const SETTLING_TIME: Duration = Duration::from_millis(500);

/// A key that one store of a pair lacks, or has lower than the other.
/// [`WitnessedStore::lags`](crate::WitnessedStore::lags) finds these.
///
/// ```
/// # use leaf_core::{*, backend::*};
/// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
/// # let (primary, key) = (MemoryStore::new(), Key::new("orders")?);
/// # primary.create(&key, &NewKey::default()).await?;
/// # let store = WitnessedStore::new(primary, MemoryStore::new());
/// let lag = store.lags(&[key.clone()]).await.remove(0)?.expect("only the primary has the key");
/// assert_eq!((lag.key(), lag.side_behind()), (&key, Side::Witness));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Lag {
    pub(super) side: Side,
    pub(super) behind: Option<Counter>,
    pub(super) ahead: Counter,
}

impl Lag {
    pub(super) fn between(primary: Option<Counter>, witness: Option<Counter>) -> Option<Self> {
        let next_id = |counter: &Option<Counter>| counter.as_ref().map(Counter::next_id);
        match next_id(&primary).cmp(&next_id(&witness)) {
            Ordering::Less => Some(Self { side: Side::Primary, behind: primary, ahead: witness? }),
            Ordering::Equal => None,
            Ordering::Greater => {
                Some(Self { side: Side::Witness, behind: witness, ahead: primary? })
            }
        }
    }

    /// The store that is behind.
    pub fn side_behind(&self) -> Side {
        self.side
    }

    /// Its counter, unless it lacks the key.
    pub fn behind(&self) -> Option<&Counter> {
        self.behind.as_ref()
    }

    /// The other store's counter.
    pub fn ahead(&self) -> &Counter {
        &self.ahead
    }

    /// The key.
    pub fn key(&self) -> &Key {
        self.ahead.key()
    }

    /// Checks that the higher counter may be copied.
    ///
    /// # Errors
    /// `Exhausted` if it is retired or at a column's limit: a copy would use the key up for good.
    pub fn check_copyable(&self) -> Result<()> {
        let ceiling = self.behind.as_ref().map_or(i64::MAX, Counter::ceiling);
        if self.ahead.clone().with_ceiling(ceiling).room() > 0 {
            return Ok(());
        }
        Err(Error::not_copied(self.key(), self.ahead.next_id(), self.side))
    }
}

/// Another program may have stored a step or a description that a new key cannot have.
pub(super) fn copy_of(counter: &Counter) -> NewKey {
    let mut new = NewKey::default().with_first_id(counter.next_id().max(1));
    if let Some(step) = counter.step().filter(|step| check_stored_step(*step).is_ok()) {
        new = new.with_step(step);
    }
    let described = counter.description().map(|text| new.clone().with_description(text));
    described.filter(|described| described.validate().is_ok()).unwrap_or(new)
}
