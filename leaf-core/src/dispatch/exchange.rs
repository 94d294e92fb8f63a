//! One turn's calls: from the buffers' needs to the store, and from its answers to the buffers.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;
use tokio::time::Instant;

use super::{
    health::pause_after,
    job::Job,
    lanes::Placement,
    ranges_log::log_reservation,
    schedule::{Turn, Verdict},
};
use crate::{
    Error, ErrorKind, Key, NewKey, Result,
    backend::{BatchResult, Counter, Request, Reservation, SegmentStore},
    buffer::{Buffer, Need, Plan, Progress},
    ids,
};

/// A call outlives a short caller's deadline, or a slow store could never fill the buffer.
const MIN_CALL_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Exchange<'a> {
    store: &'a dyn SegmentStore,
    turn: &'a Turn,
    /// By job: what it has yet to ask for in this turn.
    needs: Vec<Option<Need>>,
    verdict: Verdict,
}

impl<'a> Exchange<'a> {
    /// Gives where each job is to wait next, if anywhere.
    pub async fn run(
        store: &'a dyn SegmentStore,
        turn: &'a Turn,
    ) -> (Vec<Option<Placement>>, Verdict) {
        let needs = turn.jobs.iter().map(next_need).collect();
        let mut exchange = Self { store, turn, needs, verdict: Verdict::NotAsked };
        // A key goes from one step to the next within the turn. If it queued again in between,
        // its callers could leave, and under overload all of the store's work would be in vain.
        exchange.create().await;
        exchange.read().await;
        exchange.reserve().await;
        (turn.jobs.iter().map(placement).collect(), exchange.verdict)
    }

    async fn create(&mut self) {
        let (indexes, keys): (_, Vec<(Key, NewKey)>) = self.gather(|job, need| match need {
            Need::Create(new) => Some((job.key.clone(), NewKey::clone(new))),
            _ => None,
        });
        let store = self.store;
        let results = self.ask(&keys, async { store.create_many(&keys).await }).await;
        for (index, result) in indexes.into_iter().zip(results) {
            // Those who create a key wait through that error, so it would be asked for without end.
            let result = result.map_err(|error| match error.kind() {
                ErrorKind::UnknownKey => Error::backend_fault(format!("a creation with: {error}")),
                _ => error,
            });
            self.deliver(index, |buffer| result.map(|_| buffer.accept_creation()));
        }
    }

    async fn read(&mut self) {
        let (indexes, keys) =
            self.gather(|job, need| (*need == Need::Read).then(|| job.key.clone()));
        let store = self.store;
        let found = self.ask(&keys, async { store.get_many(&keys).await }).await;
        let mut counters: Vec<Result<Counter>> =
            keys.iter().zip(found).map(check_counter).collect();
        self.skip_zero(&mut counters).await;
        for (index, counter) in indexes.into_iter().zip(counters) {
            if self.deliver(index, |buffer| buffer.accept_counter(&counter?)) {
                self.needs[index] = next_need(&self.turn.jobs[index]);
            }
        }
    }

    /// Some layouts start at 0, which is not an ID. So it is reserved, and thrown away.
    async fn skip_zero(&mut self, counters: &mut [Result<Counter>]) {
        let is_zero =
            |counter: &Result<Counter>| counter.as_ref().is_ok_and(|it| it.next_id() == 0);
        let zeros = counters.iter().filter(|counter| is_zero(counter)).flatten();
        let requests: Vec<Request> =
            zeros.map(|zero| Request::new(zero.key().clone(), 1).with_ceiling(0)).collect();
        let answers = self.ask_to_reserve(&requests).await;
        for (counter, answer) in counters.iter_mut().filter(|counter| is_zero(counter)).zip(answers)
        {
            *counter = answer.and(counter.clone()).map(|counter| counter.with_next_id(1));
        }
    }

    async fn reserve(&mut self) {
        let (indexes, wanted): (_, Vec<(Request, Plan)>) = self.gather(|_, need| match need {
            Need::Reserve(request, plan) => Some((request.clone(), *plan)),
            _ => None,
        });
        let (requests, plans): (Vec<Request>, Vec<Plan>) = wanted.into_iter().unzip();
        let answers = self.ask_to_reserve(&requests).await;
        for (((index, request), plan), answer) in
            indexes.into_iter().zip(&requests).zip(plans).zip(answers)
        {
            let answer = answer.and_then(|answer| check_reservation(request, answer));
            answer.iter().for_each(|answer| log_reservation(request.key(), answer));
            self.deliver(index, |buffer| buffer.accept_reservation(plan, &answer?));
        }
    }

    async fn ask_to_reserve(&mut self, requests: &[Request]) -> Vec<Result<Reservation>> {
        let (store, is_lone) = (self.store, self.turn.is_lone);
        let call = async {
            #[cfg(feature = "metrics")]
            let started = Instant::now();
            let answers = match requests {
                [request] if is_lone => Ok(vec![store.reserve(request).await]),
                _ => store.reserve_many(requests).await,
            };
            // Every reservation in a batch took as long as the batch.
            #[cfg(feature = "metrics")]
            metrics::histogram!("leaf_reservation_seconds")
                .record_many(started.elapsed(), requests.len());
            answers
        };
        self.ask(requests, call).await
    }

    /// The jobs whose needs `pick` turns into something to ask for, by index.
    fn gather<T>(&self, pick: impl Fn(&Job, &Need) -> Option<T>) -> (Vec<usize>, Vec<T>) {
        let needs = self.turn.jobs.iter().zip(&self.needs).enumerate();
        needs.filter_map(|(index, (job, need))| Some((index, pick(job, need.as_ref()?)?))).unzip()
    }

    /// Makes a call unless there are no `items`, and gives one result for each, come what may.
    async fn ask<I, T>(
        &mut self,
        items: &[I],
        call: impl Future<Output = BatchResult<T>>,
    ) -> Vec<Result<T>> {
        if items.is_empty() {
            return Vec::new();
        }
        let longest =
            self.turn.jobs.iter().map(|job| job.timeout).fold(MIN_CALL_TIMEOUT, Duration::max);
        let timeout = (!self.turn.limits.has_own_timeout()).then_some(longest);
        let batch = guarded(timeout, call).await.and_then(|results| match results.len() {
            count if count == items.len() => Ok(results),
            count => Err(Error::backend_fault(format!(
                "a batch of {} keys with {count} results",
                items.len()
            ))),
        });
        let results =
            batch.unwrap_or_else(|error| items.iter().map(|_| Err(error.clone())).collect());
        let is_away =
            results.iter().all(|result| result.as_ref().is_err_and(Error::blames_the_store));
        self.verdict = match results.first() {
            Some(Err(error)) if is_away => Verdict::Failed(error.clone()),
            _ => Verdict::Answered,
        };
        results
    }

    /// Hands an answer to a job's buffer, and says whether it was a good one.
    fn deliver(&self, index: usize, accept: impl FnOnce(&Buffer) -> Result<()>) -> bool {
        let delivered = self.turn.jobs[index].with_buffer(|buffer| match accept(buffer) {
            Ok(()) => true,
            // A batch does not wait for a key, so there this is routine.
            Err(error) if error.is_busy() && !self.turn.is_lone => {
                buffer.accept_skip();
                false
            }
            Err(error) => {
                self.log_failure(buffer, &error);
                buffer.accept_failure(error);
                false
            }
        });
        delivered == Some(true)
    }

    fn log_failure(&self, buffer: &Buffer, error: &Error) {
        let key = buffer.key.as_str();
        // The store's own failure is logged once for all keys, and a key's once until it recovers.
        let is_known =
            matches!(self.verdict, Verdict::Failed(_)) || buffer.current_error().is_some();
        match error.kind() {
            ErrorKind::CounterMovedBack => tracing::error!(key, %error, "sequence stopped"),
            // Routine for `sequence_or_create`, and anyone can send a server unknown names.
            ErrorKind::UnknownKey if !buffer.has_reserved() => tracing::debug!(key, "unknown key"),
            _ if is_known => tracing::debug!(key, %error, "reservation failed"),
            _ => tracing::warn!(key, %error, "reservation failed"),
        }
    }
}

fn next_need(job: &Job) -> Option<Need> {
    job.with_buffer(Buffer::next_need)?
}

fn placement(job: &Job) -> Option<Placement> {
    job.with_buffer(|buffer| match buffer.progress() {
        Progress::Done => None,
        Progress::NeedsMore => Some(Placement::of(buffer)),
        Progress::Retry { tries } => Some(Placement::RetryAt(Instant::now() + pause_after(tries))),
    })?
}

fn check_counter((key, found): (&Key, Result<Option<Counter>>)) -> Result<Counter> {
    match found?.ok_or_else(|| Error::unknown_key(key))? {
        counter if counter.key() == key => Ok(counter),
        other => {
            Err(Error::backend_fault(format!("a read of key {key:?} with key {:?}", other.key())))
        }
    }
}

/// The cursor's soundness rests on these bounds, so a store is not trusted with them.
fn check_reservation(request: &Request, answer: Reservation) -> Result<Reservation> {
    let (key, size, ceiling) = (request.key(), request.size(), request.ceiling());
    let given = match answer.range() {
        Some(range) if ids::len(&range) == size && range.end <= ceiling + 1 => return Ok(answer),
        None if answer.left() < size => return Ok(answer),
        Some(range) => format!("{range:?}"),
        None => format!("a refusal, though {} fit", answer.left()),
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
