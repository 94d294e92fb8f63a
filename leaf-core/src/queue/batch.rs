//! One turn's call to the store. It gives one checked result for each job, whatever the store does.

use std::{collections::HashMap, panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;

use super::job::{Answer, Call, Job};
use crate::{
    Error, ErrorKind, Key, NewKey, Result,
    backend::{BatchResult, Change, Counter, Request, Reservation, SegmentStore},
    ids,
};

/// What a turn's jobs ask for. They all make the same kind of call, so one list has entries.
#[derive(Default)]
pub(super) struct Batch {
    /// `None` for a job that needs nothing any more.
    requests: Vec<Option<Request>>,
    creations: Vec<(Key, NewKey)>,
    reads: Vec<Key>,
    update: Option<(Key, Change)>,
}

impl Batch {
    pub fn of(jobs: &[Job]) -> Self {
        let mut batch = Self::default();
        for Job { key, call, .. } in jobs {
            match call {
                Call::Reserve(plan, _) => batch.requests.push(plan()),
                Call::Create(new) => batch.creations.push((key.clone(), NewKey::clone(new))),
                Call::Read => batch.reads.push(key.clone()),
                Call::Update(change) => batch.update = Some((key.clone(), change.clone())),
            }
        }
        batch
    }

    #[cfg(feature = "metrics")]
    pub fn reservations(&self) -> usize {
        self.requests.iter().flatten().count()
    }

    pub async fn send(&self, store: &dyn SegmentStore, is_lone: bool) -> BatchResult<Answer> {
        if let Some((key, change)) = &self.update {
            Ok(vec![store.update(key, change).await.map(Answer::Updated)])
        } else if !self.creations.is_empty() {
            create(store, &self.creations).await
        } else if !self.reads.is_empty() {
            read(store, &self.reads).await
        } else {
            reserve(store, &self.requests, is_lone).await
        }
    }
}

async fn create(store: &dyn SegmentStore, keys: &[(Key, NewKey)]) -> BatchResult<Answer> {
    let results = one_for_each(keys, store.create_many(keys).await?)?;
    let answer = |result: Result<bool>| match result {
        // Whoever creates a key waits through that error, and so would ask again without end.
        Err(error) if error.kind() == ErrorKind::UnknownKey => {
            Err(Error::backend_fault(format!("a creation with: {error}")))
        }
        result => result.map(Answer::Created),
    };
    Ok(results.into_iter().map(answer).collect())
}

/// Callers who read the same key share the answer, since a store reads a repeated key apart.
async fn read(store: &dyn SegmentStore, keys: &[Key]) -> BatchResult<Answer> {
    let mut distinct: Vec<Key> = Vec::with_capacity(keys.len());
    let mut positions: HashMap<&Key, usize> = HashMap::with_capacity(keys.len());
    let mut position_of = |key| {
        *positions.entry(key).or_insert_with(|| {
            distinct.push(Key::clone(key));
            distinct.len() - 1
        })
    };
    let positions: Vec<usize> = keys.iter().map(&mut position_of).collect();
    let found = one_for_each(&distinct, store.get_many(&distinct).await?)?;
    let answer = |at: usize| check_counter(&distinct[at], found[at].clone()?).map(Answer::Read);
    Ok(positions.into_iter().map(answer).collect())
}

async fn reserve(
    store: &dyn SegmentStore,
    planned: &[Option<Request>],
    is_lone: bool,
) -> BatchResult<Answer> {
    let requests: Vec<Request> = planned.iter().flatten().cloned().collect();
    let results = match &requests[..] {
        [] => Vec::new(),
        [request] if is_lone => vec![store.reserve(request).await],
        _ => one_for_each(&requests, store.reserve_many(&requests).await?)?,
    };
    let mut answers = requests
        .iter()
        .zip(results)
        .map(|(request, result)| check_reservation(request, result?).map(Answer::Reserved));
    let answer = |request: &Option<Request>| {
        request.as_ref().and_then(|_| answers.next()).unwrap_or(Ok(Answer::NotNeeded))
    };
    Ok(planned.iter().map(answer).collect())
}

fn one_for_each<I, T>(asked: &[I], results: Vec<Result<T>>) -> BatchResult<T> {
    if results.len() == asked.len() {
        return Ok(results);
    }
    let what = format!("a batch of {} keys with {} results", asked.len(), results.len());
    Err(Error::backend_fault(what))
}

fn check_counter(key: &Key, found: Option<Counter>) -> Result<Option<Counter>> {
    match found {
        Some(other) if other.key() != key => {
            Err(Error::backend_fault(format!("a read of key {key:?} with key {:?}", other.key())))
        }
        found => Ok(found),
    }
}

/// The cursor and the witness are sound only within these bounds, so a store is not trusted with them.
fn check_reservation(request: &Request, answer: Reservation) -> Result<Reservation> {
    let key = request.key();
    let size = request.size();
    let ceiling = request.ceiling();
    let given = match answer.range() {
        Some(range) if ids::len(&range) != size || range.end > ceiling + 1 => format!("{range:?}"),
        Some(range) if range.start < request.floor() => {
            return Err(Error::moved_back(key, range.start.max(0), request.floor()));
        }
        None if answer.left() >= size => format!("a refusal, though {} fit", answer.left()),
        _ => return Ok(answer),
    };
    Err(Error::backend_fault(format!(
        "a request for {size} IDs of key {key:?}, up to {ceiling}, with {given}"
    )))
}

/// Runs a store call, turning a panic into an error, and also a hang if there is a `timeout`.
pub(super) async fn guarded<T>(
    timeout: Option<Duration>,
    call: impl Future<Output = Result<T>>,
) -> Result<T> {
    let call = AssertUnwindSafe(call).catch_unwind();
    let outcome = match timeout {
        None => call.await,
        Some(timeout) => tokio::time::timeout(timeout, call).await.map_err(|_| {
            let message =
                format!("the store did not answer within {timeout:?}: check that it is up");
            Error::new(ErrorKind::TimedOut, message)
        })?,
    };
    outcome.unwrap_or_else(|_| Err(Error::new(ErrorKind::Unavailable, "the store's code panicked")))
}
