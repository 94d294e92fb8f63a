//! Every write is a compare-and-swap on the whole value. Unlike a revision number, a value cannot
//! match by chance after a restore.

use std::{
    slice,
    time::{Duration, Instant},
};

use etcd_client::GetOptions;
use leaf_core::{
    Error, ErrorKind, Key, NewKey, Result,
    backend::{
        Audit, BatchResult, Change, Config, Counter, Limits, Neighbour, Page, PageRequest, Request,
        Reservation, SegmentStore, async_trait, only_result,
    },
};
use leaf_driver::{Memo, backoff, in_parts};

use crate::{
    connection::{prefix, run},
    json::{decode, encode, mended, variants_of},
    neighbours::{Place, neighbours},
    pace::Pace,
    values::{MAX_KEYS, Swap, Swapped, Value, Values},
};

const FIRST_BACKOFF: Duration = Duration::from_millis(2);
const MAX_BACKOFF: Duration = Duration::from_millis(64);
/// Most races are over after a few pauses, which cost the server less than predictions do.
const LOSSES_BEFORE_PREDICTING: u32 = 4;
/// Many times the store's timeout, since each try does reach the server.
const CONTENTION_TIMEOUTS: u32 = 10;
/// Keeps a reply under gRPC's 4 MiB.
const MAX_PAGE: usize = 2000;
/// Batches are small here, and calls share one connection.
const CALLS: usize = 16;

pub(crate) struct Store {
    values: Values,
    place: Place,
    /// Of the keys whose last write won by a prediction.
    paces: Memo<Pace>,
}

#[async_trait]
impl SegmentStore for Store {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        request
            .try_against(&self.modify(request.key(), |counter| advanced(request, counter)).await?)
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        only_result(self.create_many(&[(key.clone(), new.clone())]).await)
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        only_result(self.get_many(slice::from_ref(key)).await)
    }

    async fn list(&self, request: &PageRequest) -> Result<Page> {
        let prefix = prefix(self.config());
        let limit = request.limit().min(MAX_PAGE);
        let from = format!("{prefix}{}\0", request.cursor().unwrap_or_default());
        // `0` is the character after `/`.
        let range = GetOptions::new().with_range(format!("{}0", self.config().table()));
        let from = from.as_str();
        let range = &range.with_limit(limit as i64);
        let reply = run(&self.values.link, |mut client| async move {
            client.get(from, Some(range.clone())).await
        })
        .await?;
        let named = reply.kvs().iter().filter_map(|entry| {
            Some((entry.key_str().ok()?.strip_prefix(&prefix)?, entry.value()))
        });
        let cursor = named.clone().next_back().filter(|_| reply.more());
        let entry = |(name, value): (&str, &[u8])| {
            let key = Key::new(name).ok()?;
            Some((key.clone(), decode(&key, value)))
        };
        Page::from_results(named.filter_map(entry), cursor.map(|(name, _)| name.to_owned()))
    }

    async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        change.validate()?;
        if *change == Change::default() {
            return self.rewrite(key).await;
        }
        let apply = |counter: &Counter| {
            Some(change.applied_to(counter.clone())).filter(|after| after != counter)
        };
        let before = match (self.modify(key, apply).await, change.next_id()) {
            (Err(error), Some(next_id)) if error.kind() == ErrorKind::InvalidData => {
                self.mend(key, next_id).await?;
                self.modify(key, apply).await?
            }
            (before, _) => before?,
        };
        Ok(change.applied_to(before))
    }

    async fn audit(&self) -> Result<Audit> {
        self.values.link.audit().await
    }

    async fn reserve_many(&self, requests: &[Request]) -> BatchResult<Reservation> {
        in_parts(requests, MAX_KEYS, |part| self.reserve_part(part)).await
    }

    async fn create_many(&self, keys: &[(Key, NewKey)]) -> BatchResult<bool> {
        in_parts(keys, MAX_KEYS, |part| self.create_part(part)).await
    }

    async fn get_many(&self, keys: &[Key]) -> BatchResult<Option<Counter>> {
        in_parts(keys, MAX_KEYS, |part| async move {
            let keys: Vec<&Key> = part.iter().collect();
            let found = self.values.read(&keys).await?;
            Ok(part
                .iter()
                .zip(found)
                .map(|(key, value)| value.map(|value| decode(key, &value)).transpose())
                .collect())
        })
        .await
    }

    async fn neighbours(&self) -> Result<Vec<Neighbour>> {
        neighbours(&self.values.link).await
    }

    fn limits(&self) -> Limits {
        Limits::default().with_max_calls(CALLS).with_max_batch_keys(MAX_KEYS).with_own_timeout()
    }
}

impl Store {
    pub fn new(config: Config) -> Result<Self> {
        Ok(Self { values: Values::new(config)?, place: Place::default(), paces: Memo::default() })
    }

    pub fn config(&self) -> &Config {
        self.values.link.config()
    }

    /// Writes what `change` makes of the counter, if anything, and gives the counter as it was.
    async fn modify(
        &self,
        key: &Key,
        change: impl Fn(&Counter) -> Option<Counter>,
    ) -> Result<Counter> {
        let give_up = Instant::now() + self.config().timeout() * CONTENTION_TIMEOUTS;
        let existing = |value: Option<Value>| -> Result<(Counter, Value)> {
            let value = value.ok_or_else(|| Error::unknown_key(key))?;
            Ok((decode(key, &value)?, value))
        };
        let guess = self.guess(key, &change);
        // A guess that is wrong is usually just old, and shows no race.
        let mut is_guess = guess.is_some();
        let (mut seen, mut value) =
            existing(if is_guess { guess } else { self.read(key).await? })?;
        let known_pace = self.paces.get(key);
        let mut pace = known_pace.unwrap_or_default();
        let mut losses: u32 = 0;
        while Instant::now() < give_up {
            let Some(after) = change(&seen) else { return Ok(seen) };
            let new = encode(&after, &value);
            let is_racing = known_pace.is_some() || losses >= LOSSES_BEFORE_PREDICTING;
            let predicted = if is_racing {
                predicted_swaps(key, pace, &seen, &value, &change)
            } else {
                Vec::new()
            };
            // With nothing to predict, clients that do not pause win in the order of their tries.
            let pauses_if_lost = !is_racing || !predicted.is_empty();
            let from = seen.next_id();
            match self.values.swap_any(Swap { key, old: Some(value), new }, predicted).await? {
                Swapped::Done(old) => {
                    let (before, _) = existing(old)?;
                    if is_racing || losses > 0 {
                        self.note_win(key, pace, from, before.next_id());
                    }
                    return Ok(before);
                }
                Swapped::Found(found) => (seen, value) = existing(found)?,
            }
            if std::mem::take(&mut is_guess) {
                continue;
            }
            losses += 1;
            pace.observe(from, seen.next_id());
            if pauses_if_lost {
                tokio::time::sleep(backoff(losses, FIRST_BACKOFF, MAX_BACKOFF)).await;
                // After a pause the value in hand is likely stale, and a read costs no disk write.
                (seen, value) = existing(self.read(key).await?)?;
            }
        }
        let message = format!("too many clients race for key {key:?}: give it a larger step");
        Err(Error::new(ErrorKind::Unavailable, message))
    }

    /// Prepares the next write of a key after a race, whose last try started from the next ID
    /// `from` and met the counter at `to`.
    fn note_win(&self, key: &Key, mut pace: Pace, from: i64, to: i64) {
        if to == from {
            // The winner knows the new value first, and would win every next race too. Making it
            // read lets the others go first.
            self.values.forget(key);
            self.paces.set(key, None);
        } else {
            pace.observe(from, to);
            self.paces.set(key, Some(pace));
        }
    }

    /// Writes a value back as it is. A swap that loses a race will do, since etcd checks the
    /// grants and the quota before it compares.
    async fn rewrite(&self, key: &Key) -> Result<Counter> {
        let value = self.read(key).await?.ok_or_else(|| Error::unknown_key(key))?;
        let counter = decode(key, &value)?;
        self.values.swap(vec![Swap { key, old: Some(value.clone()), new: value }]).await?;
        Ok(counter)
    }

    /// Gives a number to a counter that has none or a negative one. If another client was first,
    /// the raise that follows sees to it.
    async fn mend(&self, key: &Key, next_id: i64) -> Result<()> {
        let Some(old) = self.read(key).await? else { return Ok(()) };
        let Some(new) = mended(&old, next_id) else { return Ok(()) };
        self.values.swap(vec![Swap { key, old: Some(old), new }]).await.map(drop)
    }

    /// Swaps twice at most: the first miss is usually an old guess, and the second is a race.
    async fn reserve_part(&self, requests: Vec<Request>) -> BatchResult<Reservation> {
        let guess =
            |request: &Request| self.guess(request.key(), |counter| advanced(request, counter));
        let guesses: Vec<Option<Value>> = requests.iter().map(guess).collect();
        let unguessed = requests.iter().zip(&guesses).filter(|(_, guess)| guess.is_none());
        let unguessed: Vec<&Key> = unguessed.map(|(request, _)| request.key()).collect();
        let mut read = self.values.read(&unguessed).await?.into_iter();
        let values = guesses.into_iter().map(|guess| guess.or_else(|| read.next()?));
        let mut pending: Vec<(usize, Option<Value>)> = values.enumerate().collect();

        let mut answers: Vec<Option<Result<Reservation>>> = vec![None; requests.len()];
        for _ in 0..2 {
            let mut swaps = Vec::<Swap>::new();
            let mut hoped_for = Vec::<(usize, Reservation)>::new();
            for (index, value) in pending.drain(..) {
                match plan(&requests[index], value) {
                    Ok((answer, Some(swap))) => {
                        swaps.push(swap);
                        hoped_for.push((index, answer));
                    }
                    refusal => answers[index] = Some(refusal.map(|(answer, _)| answer)),
                }
            }
            for ((index, answer), outcome) in
                hoped_for.into_iter().zip(self.values.swap(swaps).await?)
            {
                match outcome {
                    Swapped::Done(_) => answers[index] = Some(Ok(answer)),
                    Swapped::Found(value) => pending.push((index, value)),
                }
            }
        }
        let or_busy = |(answer, request): (Option<_>, &Request)| {
            answer.unwrap_or_else(|| Err(Error::busy(request.key())))
        };
        Ok(answers.into_iter().zip(&requests).map(or_busy).collect())
    }

    async fn create_part(&self, keys: Vec<(Key, NewKey)>) -> BatchResult<bool> {
        keys.iter().try_for_each(|(_, new)| new.validate())?;
        self.place.check(&self.values.link).await?;
        let swaps = keys.iter().map(|(key, new)| Swap {
            key,
            old: None,
            new: encode(&Counter::starting(key, new), b"{}"),
        });
        let outcomes = self.values.swap(swaps.collect()).await?;
        Ok(outcomes.iter().map(|outcome| Ok(matches!(outcome, Swapped::Done(_)))).collect())
    }

    /// The value last seen, if `change` would write to it, since only a write confirms it.
    fn guess(&self, key: &Key, change: impl Fn(&Counter) -> Option<Counter>) -> Option<Value> {
        self.values
            .last_seen(key)
            .filter(|value| decode(key, value).is_ok_and(|found| change(&found).is_some()))
    }

    async fn read(&self, key: &Key) -> Result<Option<Value>> {
        Ok(self.values.read(&[key]).await?.pop().flatten())
    }
}

fn advanced(request: &Request, counter: &Counter) -> Option<Counter> {
    Some(counter.clone().with_next_id(request.try_against(counter).ok()?.range()?.end))
}

/// The swaps that `change` calls for if other clients move the counter on from `seen`.
fn predicted_swaps<'a>(
    key: &'a Key,
    pace: Pace,
    seen: &Counter,
    value: &[u8],
    change: impl Fn(&Counter) -> Option<Counter>,
) -> Vec<Swap<'a>> {
    let Some(after) = change(seen) else { return Vec::new() };
    let old_with = variants_of(value);
    // No change makes a field other than the next ID depend on the counter.
    let new_with = variants_of(&encode(&after, value));
    let swap = |next_id: i64| {
        let after = change(&seen.clone().with_next_id(next_id))?;
        Some(Swap { key, old: Some(old_with(next_id)), new: new_with(after.next_id()) })
    };
    pace.predict(seen.next_id()).filter_map(swap).collect()
}

/// The answer that a key's value calls for, and the swap that must succeed first.
fn plan(request: &Request, value: Option<Value>) -> Result<(Reservation, Option<Swap<'_>>)> {
    let key = request.key();
    let value = value.ok_or_else(|| Error::unknown_key(key))?;
    let before = decode(key, &value)?;
    let swap = advanced(request, &before).map(|after| Swap {
        key,
        new: encode(&after, &value),
        old: Some(value),
    });
    Ok((request.try_against(&before)?, swap))
}
