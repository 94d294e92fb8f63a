//! Taking claims to the two stores, round after round, until each has its answer.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    claim::{Claim, Pause, Step},
    lag::Lag,
    member::Side,
    pair::Pair,
};
use crate::{
    Error, ErrorKind, Key, Result,
    backend::{Counter, Request, Reservation, backoff},
};

/// How long a lone request goes on losing races.
const LONE_TIME_LIMIT: Duration = Duration::from_secs(30);
/// A batch holds up its other keys, so it soon leaves what is unfinished to the next.
const MAX_BATCH_ROUNDS: u32 = 6;
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// Stores that move together this often are one.
const SAMENESS_PROBES: usize = 3;

struct Rounds<'a> {
    pair: &'a Pair,
    claims: Vec<Claim<'a>>,
    is_lone: bool,
    started: Instant,
    /// The longest that any claim asked for in this round.
    pause: Pause,
}

impl Pair {
    pub async fn reserve_each(
        &self,
        requests: &[Request],
        is_lone: bool,
    ) -> Vec<Result<Reservation>> {
        let claims = requests.iter().map(Claim::new).collect();
        let mut rounds =
            Rounds { pair: self, claims, is_lone, started: Instant::now(), pause: Pause::None };
        rounds.check_witness_is_back().await;
        rounds.run().await;
        rounds.claims.into_iter().map(|claim| self.conclude(claim)).collect()
    }

    /// Losses are told only now, because a store that is its own witness also seems to have some.
    fn conclude(&self, claim: Claim<'_>) -> Result<Reservation> {
        let key = claim.request.key();
        let answer =
            if let Step::Done(answer) = claim.step { answer } else { Err(Error::busy(key)) };
        if answer.as_ref().is_ok_and(|it| it.range().is_some_and(|range| range.end > 1)) {
            self.are_distinct.store(true, Relaxed);
        }
        for (side, loss) in Side::BOTH.into_iter().zip(claim.losses) {
            if let Some((found, other_had)) = loss.filter(|_| self.are_distinct.load(Relaxed)) {
                self.member(side).note_healing(key, found, other_had);
            }
        }
        answer
    }

    /// Reserves single IDs on the primary alone, and looks whether the witness moves with it.
    async fn refuse_one_store_as_both(&self, key: &Key) -> Result<()> {
        for _ in 0..SAMENESS_PROBES {
            let probe = self.primary.store.reserve(&Request::new(key.clone(), 1)).await;
            let end = probe.map_err(|error| self.primary.blame(error))?.range().map(|it| it.end);
            if end != self.witness.get(key).await?.map(|counter| counter.next_id()) {
                return Ok(());
            }
        }
        Err(Error::invalid(
            "the primary and the witness are the same store, which cannot vouch for itself: give \
             as the witness a database that shares no backup or failover with the primary",
        ))
    }
}

impl Rounds<'_> {
    async fn run(&mut self) {
        for round in 1.. {
            let round_started = Instant::now();
            self.ask_primary().await;
            self.ask_witness().await;
            self.copy_to_witness().await;
            self.read_witness().await;
            self.raise_primary().await;
            let is_over = match self.is_lone {
                true => self.started.elapsed() >= LONE_TIME_LIMIT,
                false => round >= MAX_BATCH_ROUNDS,
            };
            if is_over || self.claims.iter().all(|claim| matches!(claim.step, Step::Done(_))) {
                return;
            }
            // In units of a round's own length, which is how long it takes to be overtaken.
            let first = round_started.elapsed().max(SHORTEST_PAUSE);
            match std::mem::replace(&mut self.pause, Pause::None) {
                Pause::None => {}
                Pause::ForWitness => {
                    let looks = self.claims[0].standstill.as_ref().map_or(round, |it| it.looks);
                    sleep(backoff(looks, SHORTEST_PAUSE, SHORTEST_PAUSE * 16)).await;
                }

                Pause::AfterLostRace => {
                    sleep(backoff(self.claims[0].races_lost, first, LONGEST_PAUSE)).await
                }
            }
        }
    }

    /// The claims that `pick` finds work for, by index.
    fn gather<T>(&self, pick: impl Fn(&Claim<'_>) -> Option<T>) -> (Vec<usize>, Vec<T>) {
        self.claims
            .iter()
            .enumerate()
            .filter_map(|(index, claim)| Some((index, pick(claim)?)))
            .unzip()
    }

    fn keys_at(&self, indexes: &[usize]) -> Vec<Key> {
        indexes.iter().map(|index| self.claims[*index].request.key().clone()).collect()
    }

    async fn check_witness_is_back(&mut self) {
        if !self.pair.witness_is_away.load(Relaxed) {
            return;
        }
        let keys = Vec::from_iter(self.claims.iter().map(|claim| claim.request.key().clone()));
        let found = self.pair.witness.get_each(&keys).await;
        self.note_whether_witness_answers(&found);
        for (claim, found) in self.claims.iter_mut().zip(found) {
            found.err().into_iter().for_each(|error| claim.fail(error));
        }
    }

    fn note_whether_witness_answers<T>(&self, results: &[Result<T>]) {
        let is_failure = |result: &Result<T>| result.as_ref().is_err_and(Error::blames_the_store);
        if !results.is_empty() {
            self.pair.witness_is_away.store(results.iter().all(is_failure), Relaxed);
        }
    }

    async fn ask_primary(&mut self) {
        let (indexes, requests) = self.gather(|claim| {
            matches!(claim.step, Step::AskPrimary).then(|| claim.primary_request())
        });
        let answers = self.pair.primary.reserve_each(&requests, self.is_lone).await;
        for (index, answer) in indexes.into_iter().zip(answers) {
            self.claims[index].accept_from_primary(answer);
        }
    }

    async fn ask_witness(&mut self) {
        let (indexes, work) = self.gather(|claim| match &claim.step {
            Step::AskWitness(offer) => Some((offer.clone(), offer.request(claim.request))),
            _ => None,
        });
        let (offers, requests): (Vec<_>, Vec<Request>) = work.into_iter().unzip();
        let answers = self.pair.witness.reserve_each(&requests, self.is_lone).await;
        self.note_whether_witness_answers(&answers);
        let now = self.is_lone.then(Instant::now);
        for (((index, offer), request), answer) in
            indexes.into_iter().zip(offers).zip(requests).zip(answers)
        {
            if answer
                .as_ref()
                .is_ok_and(|it| it.range().is_some_and(|range| range.start < request.floor()))
            {
                self.pair.witness_ignores_floors.store(true, Relaxed);
            }
            match answer {
                // It has waited for the lock already.
                Err(error) if self.is_lone && error.is_busy() => self.claims[index].fail(error),
                answer => {
                    let pause = self.claims[index].accept_from_witness(offer, answer, now);
                    self.pause = self.pause.max(pause);
                }
            }
        }
    }

    /// The copy starts at the range in hand, so that the witness can still grant that.
    async fn copy_to_witness(&mut self) {
        let (indexes, offers) = self.gather(|claim| match &claim.step {
            Step::CopyToWitness(offer) => Some(offer.clone()),
            _ => None,
        });
        let keys = self.keys_at(&indexes);
        // The read is only for the step and the description.
        let found = self.pair.primary.get_each(&keys).await;
        let mut copies: Vec<Counter> = Vec::new();
        for ((key, found), offer) in keys.into_iter().zip(found).zip(&offers) {
            let counter = found.ok().flatten().unwrap_or_else(|| Counter::new(key, 0));
            copies.push(counter.with_next_id(offer.unconfirmed.start));
        }
        let created = self.pair.witness.copy_each(&copies).await;
        for ((index, offer), created) in indexes.into_iter().zip(offers).zip(created) {
            let claim = &mut self.claims[index];
            // Before any ID is issued, it is more likely that another client is just creating it.
            if matches!(created, Ok(true)) && offer.unconfirmed.start > 1 {
                claim.note_loss(Side::Witness, None, offer.unconfirmed.start);
            }
            claim.step =
                created.map_or_else(|error| Step::Done(Err(error)), |_| Step::AskWitness(offer));
        }
    }

    async fn read_witness(&mut self) {
        let (indexes, setbacks) = self.gather(|claim| match &claim.step {
            Step::ReadWitness(setback) => Some(setback.clone()),
            _ => None,
        });
        let (pair, keys) = (self.pair, self.keys_at(&indexes));
        let ranges_come_in_turn = !pair.witness_ignores_floors.load(Relaxed);
        for ((index, setback), found) in
            indexes.into_iter().zip(setbacks).zip(pair.witness.get_each(&keys).await)
        {
            let claim = &mut self.claims[index];
            let pause = found
                .map(|counter| claim.accept_witness_counter(setback, counter, ranges_come_in_turn));
            match pause {
                // The dispatcher's own backoff holds up no other key.
                Ok(Pause::AfterLostRace) if !self.is_lone => {
                    claim.fail(Error::busy(claim.request.key()))
                }
                Ok(pause) => self.pause = self.pause.max(pause),
                Err(error) => claim.fail(error),
            }
            if claim.echoes > 1
                && !pair.are_distinct.load(Relaxed)
                && let Err(error) = pair.refuse_one_store_as_both(claim.request.key()).await
            {
                claim.fail(error);
            }
        }
    }

    async fn raise_primary(&mut self) {
        let (indexes, lags): (_, Vec<Lag>) = self.gather(|claim| match &claim.step {
            Step::RaisePrimary(lag) => Some(lag.clone()),
            _ => None,
        });
        for ((index, lag), raised) in
            indexes.into_iter().zip(&lags).zip(self.pair.primary.catch_up(&lags).await)
        {
            let claim = &mut self.claims[index];
            if raised.is_ok() {
                self.pair.are_distinct.store(true, Relaxed);
                claim.note_loss(
                    Side::Primary,
                    lag.behind().map(Counter::next_id),
                    lag.ahead().next_id(),
                );
            }
            claim.step = match raised {
                // It may have lost the key once more meanwhile.
                Err(error) if error.kind() != ErrorKind::UnknownKey => Step::Done(Err(error)),
                _ => Step::AskPrimary,
            };
        }
    }
}
