//! The two stores, and the calls that simply go to both.

use std::sync::atomic::AtomicBool;

use futures_util::future::join;

use super::{
    lag::{Lag, SETTLING_TIME},
    member::{Member, Side},
};
use crate::{
    Error, ErrorKind, Key, NewKey, Result,
    backend::{Change, Counter, SegmentStore},
};

pub(super) struct Pair {
    pub primary: Member,
    pub witness: Member,
    /// Whether the two have ever been seen to hold different counters.
    pub are_distinct: AtomicBool,
    /// While it is, it is asked first, so that no range is burnt on the primary in vain.
    pub witness_is_away: AtomicBool,
    /// Such a witness grants ranges out of turn, which can make a race look like a loss.
    pub witness_ignores_floors: AtomicBool,
}

/// A key's counters on the primary and on the witness.
type Both = (Option<Counter>, Option<Counter>);

impl Pair {
    pub fn new(primary: impl SegmentStore, witness: impl SegmentStore) -> Self {
        Self {
            primary: Member::new(primary, Side::Primary),
            witness: Member::new(witness, Side::Witness),
            are_distinct: false.into(),
            witness_is_away: false.into(),
            witness_ignores_floors: false.into(),
        }
    }

    pub fn member(&self, side: Side) -> &Member {
        if side == Side::Primary { &self.primary } else { &self.witness }
    }

    pub async fn read_both(&self, keys: &[Key]) -> Vec<Result<Both>> {
        let (primary, witness) =
            join(self.primary.get_each(keys), self.witness.get_each(keys)).await;
        primary
            .into_iter()
            .zip(witness)
            .map(|(primary, witness)| Ok((primary?, witness?)))
            .collect()
    }

    /// A key is new only if neither store has it. The primary decides who created it.
    pub async fn create_each(&self, keys: &[(Key, NewKey)]) -> Vec<Result<bool>> {
        let names = Vec::from_iter(keys.iter().map(|(key, _)| key.clone()));
        let mut results: Vec<Result<bool>> = vec![Ok(false); keys.len()];
        let (mut fresh, mut lags): (Vec<usize>, Vec<(usize, Lag)>) = Default::default();
        for (index, both) in self.read_both(&names).await.into_iter().enumerate() {
            match keys[index].1.validate().and(both) {
                Ok((None, None)) => fresh.push(index),
                Ok((Some(_), Some(_))) => {}
                Ok((primary, witness)) => {
                    lags.extend(Lag::between(primary, witness).map(|lag| (index, lag)))
                }
                Err(error) => results[index] = Err(error),
            }
        }
        for member in Side::BOTH.map(|side| self.member(side)) {
            let own = lags
                .iter()
                .filter(|(_, lag)| lag.side == member.side && lag.check_copyable().is_ok());
            let counters = Vec::from_iter(own.clone().map(|(_, lag)| lag.ahead.clone()));
            for ((index, lag), copied) in own.zip(member.copy_each(&counters).await) {
                // At its first ID, it is more likely that another client is just creating it.
                if matches!(copied, Ok(true)) && lag.ahead.next_id() != keys[*index].1.first_id() {
                    member.note_healing(lag.key(), None, lag.ahead.next_id());
                }
                results[*index] = copied.map(|_| false);
            }
        }
        let pick = |indexes: &[usize]| Vec::from_iter(indexes.iter().map(|at| keys[*at].clone()));
        for (index, created) in fresh.iter().zip(self.primary.create_each(&pick(&fresh)).await) {
            results[*index] = created;
        }
        fresh.retain(|index| matches!(results[*index], Ok(true)));
        for (index, created) in fresh.iter().zip(self.witness.create_each(&pick(&fresh)).await) {
            results[*index] = created.map(|_| true);
        }
        results
    }

    /// The primary goes first, so that the witness is never ahead of one that lost nothing.
    pub async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        change.validate()?;
        let primary = self.update_one(Side::Primary, key, change).await?;
        let has_no_step = change.step().is_some()
            && self.witness.get(key).await?.is_some_and(|counter| counter.step().is_none());
        let change = match change.next_id() {
            _ if !has_no_step => change.clone(),
            Some(next_id) => Change::default().with_next_id(next_id),
            None => Change::default(),
        };
        let witness = self.update_one(Side::Witness, key, &change).await?;
        higher((primary, witness)).ok_or_else(|| Error::unknown_key(key))
    }

    /// `None` if the store lacks the key, and the other's counter must not be copied.
    async fn update_one(&self, side: Side, key: &Key, change: &Change) -> Result<Option<Counter>> {
        let member = self.member(side);
        match member.store.update(key, change).await {
            Err(error) if error.kind() == ErrorKind::UnknownKey => {
                let ahead = self.member(side.other()).get(key).await?.ok_or(error)?;
                let lag = Lag { side, behind: None, ahead };
                if lag.check_copyable().is_err() {
                    return Ok(None);
                }
                self.level(&[lag]).await.into_iter().collect::<Result<()>>()?;
                member.store.update(key, change).await
            }
            result => result,
        }
        .map(Some)
        .map_err(|error| member.blame(error))
    }

    pub async fn lags(&self, keys: &[Key]) -> Vec<Result<Option<Lag>>> {
        let to_lag =
            |both: Result<Both>| both.map(|(primary, witness)| Lag::between(primary, witness));
        let mut lags = Vec::from_iter(self.read_both(keys).await.into_iter().map(to_lag));
        let differing = Vec::from_iter(lags.iter_mut().filter(|lag| matches!(lag, Ok(Some(_)))));
        if differing.is_empty() {
            return lags;
        }
        // A key in use differs for a moment with each reservation.
        tokio::time::sleep(SETTLING_TIME).await;
        let names = Vec::from_iter(
            differing.iter().flat_map(|it| it.iter().flatten()).map(|lag| lag.key().clone()),
        );
        for (first, now) in differing.into_iter().zip(self.read_both(&names).await) {
            let Ok(Some(Lag { side, ahead, .. })) = first.clone() else { continue };
            *first = now.map(|(primary, witness)| {
                let behind = if side == Side::Primary { primary } else { witness };
                let is_behind = behind.as_ref().is_none_or(|it| it.next_id() < ahead.next_id());
                is_behind.then_some(Lag { side, behind, ahead })
            });
        }
        lags
    }

    pub async fn level(&self, lags: &[Lag]) -> Vec<Result<()>> {
        let mut results: Vec<Result<()>> = vec![Ok(()); lags.len()];
        for member in Side::BOTH.map(|side| self.member(side)) {
            let own = lags.iter().cloned().enumerate().filter(|(_, lag)| lag.side == member.side);
            let (indexes, own): (Vec<usize>, Vec<Lag>) = own.unzip();
            for (index, result) in indexes.into_iter().zip(member.catch_up(&own).await) {
                let Lag { behind, ahead, .. } = &lags[index];
                if result.is_ok() {
                    member.note_healing(
                        ahead.key(),
                        behind.as_ref().map(Counter::next_id),
                        ahead.next_id(),
                    );
                }
                results[index] = result;
            }
        }
        results
    }
}

/// The primary's counter, with the higher next ID and the lower ceiling of the two.
pub(super) fn higher((primary, witness): Both) -> Option<Counter> {
    let (Some(primary), Some(witness)) = (&primary, &witness) else { return primary.or(witness) };
    let next_id = primary.next_id().max(witness.next_id());
    Some(primary.clone().with_next_id(next_id).with_ceiling(witness.ceiling()))
}
