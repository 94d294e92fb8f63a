//! A key that is lower on one store than on the other, and raising it.

use std::time::Duration;

use futures_util::{StreamExt, future::BoxFuture, stream};

use super::member::{Member, Side};
use crate::{
    Error, Key, NewKey, Result,
    backend::{Change, Counter, Request},
    key::check_stored_step,
};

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
        if next_id(&primary) < next_id(&witness) {
            return Some(Self { side: Side::Primary, behind: primary, ahead: witness? });
        }
        let is_level = next_id(&primary) == next_id(&witness);
        Some(Self { side: Side::Witness, behind: witness, ahead: primary.filter(|_| !is_level)? })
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
fn copy_of(counter: &Counter) -> (Key, NewKey) {
    let mut new = NewKey::default().with_first_id(counter.next_id().max(1));
    if let Some(step) = counter.step().filter(|step| check_stored_step(*step).is_ok()) {
        new = new.with_step(step);
    }
    let described = counter.description().map(|text| new.clone().with_description(text));
    (counter.key().clone(), described.filter(|it| it.validate().is_ok()).unwrap_or(new))
}

impl Member {
    /// Makes keys that the other store has, and says of each whether this call did.
    pub async fn copy_each(&self, counters: &[Counter]) -> Vec<Result<bool>> {
        self.create_each(&Vec::from_iter(counters.iter().map(copy_of))).await
    }

    /// Raises this store to the other's counters. It logs and counts nothing.
    pub async fn catch_up(&self, lags: &[Lag]) -> Vec<Result<()>> {
        let mut is_level = vec![false; lags.len()];
        let has_room = || lags.iter().enumerate().filter(|(_, lag)| lag.check_copyable().is_ok());

        let missing = has_room().filter(|(_, lag)| lag.behind.is_none());
        let (indexes, counters): (Vec<usize>, Vec<Counter>) =
            missing.map(|(index, lag)| (index, lag.ahead.clone())).unzip();
        let mut failures: Vec<Option<Error>> = vec![None; lags.len()];
        for (index, created) in indexes.into_iter().zip(self.copy_each(&counters).await) {
            is_level[index] = matches!(created, Ok(true));
            failures[index] = created.err();
        }

        // There is no `update` for many keys, but reserving the difference does the same.
        let difference = |(index, lag): (usize, &Lag)| {
            let (from, to) = (lag.behind.as_ref()?.next_id(), lag.ahead.next_id());
            Some((index, Request::new(lag.key().clone(), to.abs_diff(from)).with_ceiling(to - 1)))
        };
        let (indexes, requests): (Vec<usize>, Vec<Request>) =
            has_room().filter_map(difference).unzip();
        for (index, answer) in indexes.into_iter().zip(self.reserve_each(&requests, false).await) {
            let end = answer.as_ref().ok().and_then(|answer| answer.range()).map(|range| range.end);
            is_level[index] = end == Some(lags[index].ahead.next_id());
            failures[index] = answer.err().filter(|error| !error.is_busy());
        }

        // What is left was changed or locked by another client meanwhile.
        let mut finishes: Vec<BoxFuture<'_, Result<()>>> = Vec::new();
        for ((lag, is_level), failure) in lags.iter().zip(is_level).zip(failures) {
            finishes.push(Box::pin(async move {
                failure.map_or(lag.check_copyable(), Err)?;
                if !is_level {
                    let raise = Change::default().with_next_id(lag.ahead.next_id().max(1));
                    self.store
                        .update(lag.key(), &raise)
                        .await
                        .map_err(|error| self.blame(error))?;
                }
                Ok(())
            }));
        }
        stream::iter(finishes).buffered(self.store.limits().max_calls()).collect().await
    }
}
