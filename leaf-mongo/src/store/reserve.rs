//! Reserving a range of one key, and of many.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream};
use leaf_core::{
    Error, Key, Result,
    backend::{BatchResult, Counter, Request, Reservation, SegmentStore},
};

use super::Store;
use crate::{
    locks::{Outcome, short_limit},
    shape::DOUBLE_CEILING,
    write::Write,
};

impl Store {
    /// The server adds to whatever the counter is by then, so this cannot lose a race. It waits
    /// for a lock for `time_limit`.
    pub(super) async fn reserve_one(
        &self,
        request: &Request,
        time_limit: Duration,
    ) -> Result<Reservation> {
        if !self.has_large_counters.load(Relaxed) {
            let small = request.clone().with_ceiling(DOUBLE_CEILING);
            let before = self.advance(&small, time_limit).await?;
            let answer = request.try_against(&before)?;
            if answer.range() == small.try_against(&before)?.range() {
                return Ok(answer);
            }
            // Only the lower ceiling stood in the way, so nothing has moved yet.
            self.has_large_counters.store(true, Relaxed);
        }
        request.try_against(&self.advance(request, time_limit).await?)
    }

    /// Gives the counter as it was before. It has moved only if the request fitted.
    async fn advance(&self, request: &Request, time_limit: Duration) -> Result<Counter> {
        let write = self.modify(request.key(), self.shape.advance(request), time_limit);
        self.shape.counter(request.key().clone(), &self.if_admitted(write).await?)
    }

    /// There is no `findAndModify` for many documents, so this reads them, and then advances each
    /// on condition that it is unchanged.
    pub(super) async fn reserve_part(&self, requests: &[Request]) -> BatchResult<Reservation> {
        let started = Instant::now();
        let keys: Vec<Key> = requests.iter().map(|request| request.key().clone()).collect();
        let found = self.read_part(&keys).await?;
        let mut answers: Vec<Result<Reservation>> =
            requests.iter().zip(&found).map(|(request, found)| self.plan(request, found)).collect();

        let mut indexes: Vec<usize> = Vec::new();
        let mut writes: Vec<Write> = Vec::new();
        for (index, answer) in answers.iter().enumerate() {
            if let Some(range) = answer.as_ref().ok().and_then(Reservation::range) {
                indexes.push(index);
                writes.push(self.write(&keys[index], self.shape.advance_if_unchanged(&range)));
            }
        }
        let written: Vec<Key> = indexes.iter().map(|index| keys[*index].clone()).collect();
        let count_changed = async |first: usize| {
            let now = self.read_part(&written[first..]).await.ok()?;
            now.iter().zip(&indexes[first..]).position(|(now, index)| {
                matches!((now, &found[*index]), (Ok(now), Ok(before)) if now == before)
            })
        };
        let outcomes =
            self.locks.write_around(&self.mongo, &written, &writes, count_changed).await?;

        let mut losers: Vec<usize> = Vec::new();
        for (index, outcome) in indexes.into_iter().zip(outcomes) {
            if outcome != Outcome::Confirmed {
                answers[index] = Err(Error::busy(&keys[index]));
            }
            if outcome == Outcome::Refused {
                losers.push(index);
            }
        }
        self.serve_losers(requests, losers, &mut answers, started).await;
        Ok(answers)
    }

    /// The answer that a counter calls for, if its write succeeds.
    fn plan(&self, request: &Request, found: &Result<Option<Counter>>) -> Result<Reservation> {
        if self.locks.may_be_held(request.key()) {
            return Err(Error::busy(request.key()));
        }
        let counter = found.as_ref().map_err(Error::clone)?;
        request.try_against(counter.as_ref().ok_or_else(|| Error::unknown_key(request.key()))?)
    }

    /// Reserves one by one for the requests at the indexes `losers`, since a near client would win
    /// every further race against a distant one. Those that there is no time for stay busy.
    async fn serve_losers(
        &self,
        requests: &[Request],
        mut losers: Vec<usize>,
        answers: &mut [Result<Reservation>],
        started: Instant,
    ) {
        let timeout = self.config().timeout();
        // One write is given as long as the whole batch took, so that a slow server has time too.
        let time_limit = started.elapsed().max(short_limit(timeout));
        let has_failed = &AtomicBool::new(false);
        let serve = |index: usize| async move {
            // The batch's other keys wait for these.
            if has_failed.load(Relaxed)
                || started.elapsed() > leaf_driver::TimeShare::BATCH.of(timeout)
            {
                return None;
            }
            let key = requests[index].key();
            match self.reserve_one(&requests[index], time_limit).await {
                // The server may be merely slow. If it is a lock, the next batch finds that out.
                Err(error) if error.is_busy() => None,
                // The limit may have been too short for the replicas, so this shows no outage.
                Err(error) if error.is_retryable() => {
                    has_failed.store(true, Relaxed);
                    Some((index, Err(Error::busy(key).with_source(error))))
                }
                answer => Some((index, answer)),
            }
        };
        // Otherwise it would always be the same keys that there is no time for.
        fastrand::shuffle(&mut losers);
        let mut served =
            stream::iter(losers).map(serve).buffer_unordered(self.limits().max_calls());
        while let Some(served) = served.next().await {
            if let Some((index, answer)) = served {
                answers[index] = answer;
            }
        }
    }
}
