//! The store's own methods, for remote allocators and for operators.

use leaf_core::{
    Error, Key, MAX_BATCH, NewKey, Result,
    backend::{Audit, Batch, Change, Counter, Request, Reservation},
};

use super::{Caller, parse_key, turns::Store};
use crate::{access::Right, problem::Problem};

impl Caller {
    /// With `may_wait`, a lone request waits for a key that another client has locked.
    pub async fn reserve_many(&self, requests: Vec<Request>, may_wait: bool) -> Batch<Reservation> {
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
    pub async fn get_many(&self, keys: Vec<Key>) -> Batch<Option<Counter>> {
        let vet = |key: Key| {
            let right = self.grant.rights.first().copied().unwrap_or(Right::Read);
            self.check(right, key.as_str()).map(|()| key).map_err(Problem::into_error)
        };
        let vetted = keys.into_iter().map(vet).collect();
        self.pass_on(vetted, |store, keys| async move { store.get_many(&keys).await }).await
    }

    /// A key that exists needs no right to create it, since nothing changes.
    pub async fn create_many(&self, keys: Vec<(Key, NewKey)>) -> Batch<bool> {
        let vet = |(key, new): &(Key, NewKey)| {
            self.check(Right::Create, key.as_str()).map_err(Problem::into_error)?;
            new.validate().map(|()| (key.clone(), new.clone()))
        };
        let vetted: Vec<Result<(Key, NewKey)>> = keys.iter().map(vet).collect();
        let created = self
            .pass_on(vetted, |store, keys| async move { store.create_many(&keys).await })
            .await?;
        if self.grant.has(Right::Create) {
            return Ok(created);
        }
        let found = self.get_many(keys.into_iter().map(|(key, _)| key).collect()).await?;
        Ok(found
            .into_iter()
            .zip(created)
            .map(|(found, refusal)| found?.map_or(refusal, |_| Ok(false)))
            .collect())
    }

    pub async fn get(&self, key: &str) -> Result<Counter, Problem> {
        let key = parse_key(key)?;
        only(self.get_many(vec![key.clone()]).await)?.ok_or_else(|| Error::unknown_key(&key).into())
    }

    /// Says whether this call created the key. Success promises that no ID below the first can come.
    pub async fn create(&self, key: &str, new: NewKey) -> Result<(bool, Counter), Problem> {
        new.validate().map_err(Problem::bad_input)?;
        let ((floor, ceiling), first_id) = (self.service.bounds(key), new.first_id());
        if !(floor..=ceiling).contains(&first_id)
            && self.check(Right::Create, key).is_ok()
            && self.get(key).await.is_err()
        {
            return Err(Problem::bad_input(format_args!(
                "key {key:?} must start from {floor} to {ceiling}"
            )));
        }
        let is_new = only(self.create_many(vec![(parse_key(key)?, new)]).await)?;
        match self.get(key).await? {
            counter if counter.next_id().max(1) >= first_id => Ok((is_new, counter)),
            counter => Err(Problem::Conflict(format!(
                "key {key:?} exists, and its next ID is {}: raise it to {first_id}",
                counter.next_id()
            ))),
        }
    }

    /// Refuses to pass the ceiling, which would use the key up for good.
    pub async fn raise(&self, key: &str, to: i64) -> Result<Counter, Problem> {
        self.check(Right::Admin, key)?;
        match self.service.bounds(key) {
            (_, ceiling) if to > ceiling => Err(Problem::bad_input(format_args!(
                "key {key:?} would pass its ceiling, {ceiling}"
            ))),
            _ => self.update(parse_key(key)?, Change::default().with_next_id(to)).await,
        }
    }

    pub async fn update(&self, key: Key, change: Change) -> Result<Counter, Problem> {
        self.check(Right::Admin, key.as_str())?;
        change.validate().map_err(Problem::bad_input)?;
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
    ) -> Batch<T>
    where
        T: Send + 'static,
        F: Future<Output = Batch<T>> + Send + 'static,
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

fn only<T>(batch: Batch<T>) -> Result<T, Problem> {
    batch?.pop().unwrap_or_else(no_result).map_err(|error| match error.key() {
        Some(_) if error.kind() == leaf_core::ErrorKind::Denied => Problem::Forbidden(error),
        _ => Problem::Store(error),
    })
}

fn no_result<T>() -> Result<T> {
    Err(Error::new(leaf_core::ErrorKind::InvalidData, "the store gave no result for a key"))
}
