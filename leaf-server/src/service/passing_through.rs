//! The store's own methods, for remote allocators and for operators.

use std::collections::HashMap;

use futures_util::future::join_all;
use leaf_core::{
    Error, ErrorKind, Key, MAX_BATCH, NewKey, Result,
    backend::{
        Audit, BatchResult, Change, Counter, Request, Reservation, SeriesWidth, WitnessRecord,
    },
};

use super::{Caller, parse_key};
use crate::{access::Right, problem::Problem};

impl Caller {
    /// With `may_wait`, a lone request waits for a key that another client has locked.
    pub async fn reserve_many(
        &self,
        requests: Vec<Request>,
        may_wait: bool,
    ) -> BatchResult<Reservation> {
        let may_wait = may_wait && requests.len() == 1;
        let mut totals: HashMap<&Key, u64> = HashMap::new();
        let reservations = requests.iter().map(|request| {
            let total = totals.entry(request.key()).or_default();
            *total = total.saturating_add(request.size());
            self.reserve_on_store(request, *total, may_wait)
        });
        Ok(join_all(reservations).await)
    }

    pub async fn get_many(&self, keys: Vec<Key>) -> BatchResult<Option<Counter>> {
        Ok(join_all(keys.iter().map(|key| self.get_from_store(key))).await)
    }

    pub async fn create_many(&self, keys: Vec<(Key, NewKey)>) -> BatchResult<bool> {
        Ok(join_all(keys.iter().map(|(key, new)| self.create_on_store(key, new))).await)
    }

    /// `total` is what the call has asked of this key so far, with this request.
    async fn reserve_on_store(
        &self,
        request: &Request,
        total: u64,
        may_wait: bool,
    ) -> Result<Reservation> {
        let queue = &self.service.queue;
        let mut allowed = self.limit_request(request, total)?;
        let series = self.service.series_width(request.key()).await?;
        let series = series.filter(|series| series.ceiling() < Some(allowed.ceiling()));
        if let Some(ceiling) = series.as_ref().and_then(SeriesWidth::ceiling) {
            allowed = allowed.with_ceiling(ceiling);
        }
        let answer = if may_wait {
            queue.reserve(allowed).await?
        } else {
            queue.reserve_unless_locked(allowed).await?
        };
        match (answer.range(), series) {
            (Some(ids), _) => self.log_range(request.key().as_str(), &ids),
            (None, Some(series)) => return Err(series.refusal(request.key())),
            (None, None) => {}
        }
        Ok(answer)
    }

    /// Every right includes this one, since opening or creating a key starts with it.
    async fn get_from_store(&self, key: &Key) -> Result<Option<Counter>> {
        // A series needs Leaf's own records. A width is for those who may see its series.
        if key.is_internal()
            && SeriesWidth::recorded_by(key)
                .is_none_or(|series| self.grant.covers(&format!("{series}#")))
        {
            return self.service.queue.get(key).await;
        }
        // A refusal names the most modest right that the token has on other keys.
        let held = [Right::Issue, Right::Create].into_iter().find(|right| self.grant.has(*right));
        self.check(held.unwrap_or(Right::Read), key.as_str()).map_err(Problem::into_error)?;
        self.service.queue.get(key).await
    }

    /// A key that exists needs no right to create it, since nothing changes.
    async fn create_on_store(&self, key: &Key, new: &NewKey) -> Result<bool> {
        if key.is_internal() || new.ignores_history() {
            self.check_record_or_recovery(key, new.ignores_history())?;
            return self.service.queue.create(key, new).await;
        }
        let Err(refusal) = self.check_new_key(key, new) else {
            self.check_width(key, new.first_id()).await?;
            return self.service.queue.create(key, new).await;
        };
        match self.get_from_store(key).await {
            Ok(Some(_)) => Ok(false),
            Err(error) if error.blames_the_store() => Err(error),
            _ => Err(refusal),
        }
    }

    /// Only a recovery writes Leaf's own records, except that whoever may create a series may say
    /// how wide it is.
    fn check_record_or_recovery(&self, key: &Key, is_a_recovery: bool) -> Result<()> {
        // The service would then lack the witness that its own store requires.
        if WitnessRecord::is_kept_in(key) {
            let why =
                "a witness is recorded on the service's own store, and not through the service";
            return Err(Error::new(ErrorKind::Denied, why).with_key(key));
        }
        let allowed = match SeriesWidth::recorded_by(key) {
            Some(series) if !is_a_recovery => self.check(Right::Create, &format!("{series}#")),
            _ if is_a_recovery => self.check_may_recover(),
            _ => parse_key(key.as_str()).map(drop),
        };
        allowed.map_err(|problem| problem.into_error().with_key(key))
    }

    async fn check_width(&self, key: &Key, next_id: i64) -> Result<()> {
        // No width is that narrow, which spares most new keys a read.
        const SINGLE_DIGITS: i64 = 9;
        if next_id <= SINGLE_DIGITS {
            return Ok(());
        }
        match self.service.series_width(key).await? {
            Some(series) => series.check(key, next_id),
            None => Ok(()),
        }
    }

    fn check_new_key(&self, key: &Key, new: &NewKey) -> Result<()> {
        self.check(Right::Create, key.as_str()).map_err(Problem::into_error)?;
        new.validate()?;
        // It is not started at the floor, which is there to stop a lost key from being made again.
        let (floor, ceiling) = self.service.bounds(key.as_str());
        if !(floor..=ceiling).contains(&new.first_id()) {
            let why = format!("key {key:?} must be created with a start from {floor} to {ceiling}");
            return Err(Error::invalid(why).with_key(key));
        }
        Ok(())
    }

    pub async fn get(&self, key: &str) -> Result<Counter, Problem> {
        let key = parse_key(key)?;
        let found = self.get_from_store(&key).await.map_err(as_problem)?;
        Ok(found.ok_or_else(|| Error::unknown_key(&key))?)
    }

    /// Says whether this call created the key. Success promises that no ID below the first can come.
    pub async fn create(&self, key: &str, new: NewKey) -> Result<(bool, Counter), Problem> {
        new.validate().map_err(Problem::bad_input)?;
        let first_id = new.first_id();
        let is_new = self.create_on_store(&parse_key(key)?, &new).await.map_err(as_problem)?;
        match self.get(key).await? {
            counter if counter.next_id().max(1) >= first_id => Ok((is_new, counter)),
            counter => Err(Problem::Conflict(format!(
                "key {key:?} exists, and its next ID is {}: raise it to {first_id}",
                counter.next_id()
            ))),
        }
    }

    /// [`create`](Self::create), which skips ahead to the first ID if the key exists below that. It
    /// skips no more than the caller could reserve.
    pub async fn create_or_skip(&self, key: &str, new: NewKey) -> Result<(), Problem> {
        let first_id = new.first_id();
        match self.create(key, new.clone()).await {
            Err(Problem::Conflict(_)) => {
                let counter = self.get(key).await?;
                let gap = first_id.saturating_sub(counter.next_id()).max(1).cast_unsigned();
                let gap = Request::new(counter.key().clone(), gap);
                self.reserve_on_store(&gap, gap.size(), true).await.map_err(as_problem)?;
                self.create(key, new).await.map(drop)
            }
            created => created.map(drop),
        }
    }

    /// Refuses to pass the key's ceiling, which would use it up for good, unless that is to retire it.
    pub async fn update(&self, key: Key, change: Change) -> Result<Counter, Problem> {
        if key.is_internal() {
            self.check_record_or_recovery(&key, SeriesWidth::recorded_by(&key).is_none())
                .map_err(as_problem)?;
            return Ok(self.service.queue.update(&key, &change).await?);
        }
        self.check(Right::Admin, key.as_str())?;
        change.validate().map_err(Problem::bad_input)?;
        if let Some(to) = change.next_id() {
            let (_, ceiling) = self.service.bounds(key.as_str());
            let refusal = match self.check_width(&key, to).await {
                Ok(()) if to - 1 <= ceiling => None,
                Ok(()) => Some(Problem::bad_input(format_args!(
                    "key {key:?} would pass its ceiling, {ceiling}"
                ))),
                Err(error) => Some(as_problem(error)),
            };
            if let Some(refusal) = refusal
                && to <= self.get(key.as_str()).await?.ceiling()
            {
                return Err(refusal);
            }
        }
        let counter = self.service.queue.update(&key, &change).await?;
        tracing::info!(
            key = key.as_str(),
            next_id = counter.next_id(),
            step = counter.step(),
            token = self.grant.name.as_str(),
            "changed a counter"
        );
        Ok(counter)
    }

    /// Any caller may know how safe its IDs are.
    pub async fn audit(&self) -> Result<Audit> {
        self.service.queue.audit().await
    }

    /// The request within the key's floor and ceiling, if the caller may make it.
    fn limit_request(&self, request: &Request, total: u64) -> Result<Request> {
        let key = request.key();
        self.check(Right::Issue, key.as_str()).map_err(Problem::into_error)?;
        Key::of_user(key).map_err(|error| error.with_key(key))?;
        if request.ignores_history() {
            self.check(Right::Admin, key.as_str()).map_err(Problem::into_error)?;
        }
        // One call could otherwise raise a counter as far as it liked.
        if total > MAX_BATCH && !self.grant.has(Right::Admin) {
            let why =
                format!("reserving more than {MAX_BATCH} IDs at once takes the right \"admin\"");
            return Err(Error::invalid(why).with_key(key));
        }
        let (floor, ceiling) = self.service.bounds(key.as_str());
        // Some layouts start at 0, which an allocator reserves in order to skip it.
        Ok(request.clone().with_ceiling(ceiling).with_floor(if floor > 1 { floor } else { 0 }))
    }
}

/// An error that the service itself made about a key is the request's fault, and not the store's.
fn as_problem(error: Error) -> Problem {
    match error.key() {
        Some(_) if error.kind() == ErrorKind::Denied => Problem::Forbidden(error),
        Some(_) if error.kind() == ErrorKind::InvalidInput => Problem::bad_input(error),
        _ => Problem::Store(error),
    }
}
