//! The store's own methods, for remote allocators and for operators.

use leaf_core::{
    Error, ErrorKind, Key, MAX_BATCH, NewKey, Result,
    backend::{Audit, BatchResult, Change, Counter, Request, Reservation},
};

use super::{Caller, parse_key, turns::Store};
use crate::{access::Right, problem::Problem};

impl Caller {
    /// With `may_wait`, a lone request waits for a key that another client has locked.
    pub async fn reserve_many(
        &self,
        requests: Vec<Request>,
        may_wait: bool,
    ) -> BatchResult<Reservation> {
        let vetted = Vec::from_iter(requests.iter().map(|request| self.vet(request)));
        let turns = &self.service.turns;
        let batch = |store: Store, requests: Vec<Request>| async move {
            store.reserve_many(&requests).await
        };
        let answers = match &vetted[..] {
            [Ok(request)] if may_wait => {
                let lone = request.clone();
                let wait = |store: Store| async move { Ok(vec![store.reserve(&lone).await]) };
                // Locked keys may hold every patient turn, so then it is tried without waiting first.
                let hurried = match turns.patient.is_free() {
                    true => None,
                    false => Some(self.pass_on(vetted.clone(), batch).await?),
                };
                match hurried
                    .filter(|it| !it.iter().any(|it| it.as_ref().is_err_and(Error::is_busy)))
                {
                    Some(answers) => answers,
                    None => turns.patient.run(wait).await?,
                }
            }
            _ => self.pass_on(vetted, batch).await?,
        };
        for (request, answer) in requests.iter().zip(&answers) {
            let ids = answer.as_ref().ok().and_then(Reservation::range);
            ids.inspect(|ids| self.log_range(request.key().as_str(), ids));
        }
        Ok(answers)
    }

    /// Every right includes this one, since opening or creating a key starts with it.
    pub async fn get_many(&self, keys: Vec<Key>) -> BatchResult<Option<Counter>> {
        // Any right will do, so a refusal names the most modest one that the token has elsewhere.
        let held = [Right::Issue, Right::Create].into_iter().find(|right| self.grant.has(*right));
        let right = held.unwrap_or(Right::Read);
        let vet =
            |key: Key| self.check(right, key.as_str()).map(|()| key).map_err(Problem::into_error);
        let vetted = keys.into_iter().map(vet).collect();
        self.pass_on(vetted, |store, keys| async move { store.get_many(&keys).await }).await
    }

    /// A key that exists needs no right to create it, since nothing changes.
    pub async fn create_many(&self, keys: Vec<(Key, NewKey)>) -> BatchResult<bool> {
        let vetted = Vec::from_iter(keys.iter().map(|(key, new)| self.vet_new_key(key, new)));
        let refused =
            keys.into_iter().zip(&vetted).filter(|(_, it)| it.is_err()).map(|((key, _), _)| key);
        let mut found = self.get_many(refused.collect()).await?.into_iter();
        let create =
            |store: Store, keys: Vec<(Key, NewKey)>| async move { store.create_many(&keys).await };
        let created = self.pass_on(vetted.clone(), create).await?;
        let result = |(vetted, created): (&Result<(Key, NewKey)>, Result<bool>)| match vetted {
            Err(_) if matches!(found.next(), Some(Ok(Some(_)))) => Ok(false),
            _ => created,
        };
        Ok(vetted.iter().zip(created).map(result).collect())
    }

    fn vet_new_key(&self, key: &Key, new: &NewKey) -> Result<(Key, NewKey)> {
        self.check(Right::Create, key.as_str()).map_err(Problem::into_error)?;
        new.validate()?;
        // Not started at the floor, which is there to stop a lost key from being made again.
        let (floor, ceiling) = self.service.bounds(key.as_str());
        if !(floor..=ceiling).contains(&new.first_id()) {
            let why = format!("key {key:?} must be created with a start from {floor} to {ceiling}");
            return Err(Error::invalid(why).with_key(key));
        }
        Ok((key.clone(), new.clone()))
    }

    pub async fn get(&self, key: &str) -> Result<Counter, Problem> {
        let key = parse_key(key)?;
        only(self.get_many(vec![key.clone()]).await)?.ok_or_else(|| Error::unknown_key(&key).into())
    }

    /// Says whether this call created the key. Success promises that no ID below the first can come.
    pub async fn create(&self, key: &str, new: NewKey) -> Result<(bool, Counter), Problem> {
        new.validate().map_err(Problem::bad_input)?;
        let first_id = new.first_id();
        let is_new = only(self.create_many(vec![(parse_key(key)?, new)]).await)?;
        match self.get(key).await? {
            counter if counter.next_id().max(1) >= first_id => Ok((is_new, counter)),
            counter => Err(Problem::Conflict(format!(
                "key {key:?} exists, and its next ID is {}: raise it to {first_id}",
                counter.next_id()
            ))),
        }
    }

    /// Refuses to pass the key's ceiling, which would use it up for good, unless that is to retire it.
    pub async fn update(&self, key: Key, change: Change) -> Result<Counter, Problem> {
        self.check(Right::Admin, key.as_str())?;
        change.validate().map_err(Problem::bad_input)?;
        let (_, ceiling) = self.service.bounds(key.as_str());
        if let Some(to) = change.next_id().filter(|to| *to - 1 > ceiling)
            && to <= self.get(key.as_str()).await?.ceiling()
        {
            return Err(Problem::bad_input(format_args!(
                "key {key:?} would pass its ceiling, {ceiling}"
            )));
        }
        let (name, token) = (key.to_string(), self.grant.name.as_str());
        let update = |store: Store| async move { store.update(&key, &change).await };
        let counter = self.service.turns.client.run(update).await?;
        tracing::info!(
            key = name,
            next_id = counter.next_id(),
            step = counter.step(),
            token,
            "changed a counter"
        );
        Ok(counter)
    }

    /// Any caller may know how safe its IDs are.
    pub async fn audit(&self) -> Result<Audit> {
        self.service.turns.client.run(|store| async move { store.audit().await }).await
    }

    fn vet(&self, request: &Request) -> Result<Request> {
        let key = request.key();
        self.check(Right::Issue, key.as_str()).map_err(Problem::into_error)?;
        // One call could otherwise raise a counter as far as it liked.
        if request.size() > MAX_BATCH && !self.grant.has(Right::Admin) {
            let why =
                format!("reserving more than {MAX_BATCH} IDs at once takes the right \"admin\"");
            return Err(Error::invalid(why).with_key(key));
        }
        let (floor, ceiling) = self.service.bounds(key.as_str());
        // Some layouts start at 0, which an allocator reserves in order to skip it.
        Ok(request.clone().with_ceiling(ceiling).with_floor(if floor > 1 { floor } else { 0 }))
    }

    /// Sends the items that passed as one batch, and gives a result for each item.
    async fn pass_on<I: Clone, T, F>(
        &self,
        vetted: Vec<Result<I>>,
        call: impl FnOnce(Store, Vec<I>) -> F,
    ) -> BatchResult<T>
    where
        T: Send + 'static,
        F: Future<Output = BatchResult<T>> + Send + 'static,
    {
        let passed = Vec::from_iter(vetted.iter().flatten().cloned());
        let mut answers = match passed.is_empty() {
            true => Vec::new().into_iter(),
            false => self.service.turns.client.run(|store| call(store, passed)).await?.into_iter(),
        };
        Ok(vetted
            .into_iter()
            .map(|item| item.and_then(|_| answers.next().unwrap_or_else(no_result)))
            .collect())
    }
}

fn only<T>(batch: BatchResult<T>) -> Result<T, Problem> {
    batch?.pop().unwrap_or_else(no_result).map_err(|error| match error.key() {
        Some(_) if error.kind() == ErrorKind::Denied => Problem::Forbidden(error),
        Some(_) if error.kind() == ErrorKind::InvalidInput => Problem::bad_input(error),
        _ => Problem::Store(error),
    })
}

fn no_result<T>() -> Result<T> {
    Err(Error::new(ErrorKind::InvalidData, "the store gave no result for a key"))
}
