//! Reserving and creating many keys with one round of swaps.

use leaf_core::{
    Error, Key, NewKey, Result,
    backend::{BatchResult, Counter, Request, Reservation},
};

use super::{
    CompareAndSwap, Stored, Swap, SwapStore,
    json::{decode, encode},
    remembering::{Outcome, Value},
};

impl<D: CompareAndSwap> SwapStore<D> {
    /// Swaps twice at most: the first miss is usually an old guess, and the second is a race.
    pub(super) async fn reserve_part(&self, requests: Vec<Request>) -> BatchResult<Reservation> {
        let guess = |request: &Request| {
            self.values.guess(request.key(), |counter| advanced(request, counter))
        };
        let guesses: Vec<Option<Value<D>>> = requests.iter().map(guess).collect();
        let unguessed = requests.iter().zip(&guesses).filter(|(_, guess)| guess.is_none());
        let unguessed: Vec<&Key> = unguessed.map(|(request, _)| request.key()).collect();
        let mut read = self.values.read_many(&unguessed).await?.into_iter();
        let values = guesses.into_iter().map(|guess| guess.or_else(|| read.next()?));
        let mut pending: Vec<(usize, Option<Value<D>>)> = values.enumerate().collect();

        let mut answers: Vec<Option<Result<Reservation>>> = vec![None; requests.len()];
        for _ in 0..2 {
            let mut swaps = Vec::<Swap<D::Version>>::new();
            let mut hoped_for = Vec::<(usize, Reservation)>::new();
            for (index, stored) in pending.drain(..) {
                match plan(&requests[index], stored) {
                    Ok((answer, Some(swap))) => {
                        swaps.push(swap);
                        hoped_for.push((index, answer));
                    }
                    refusal => answers[index] = Some(refusal.map(|(answer, _)| answer)),
                }
            }
            let outcomes = self.values.swap_many(swaps).await?;
            for ((index, answer), outcome) in hoped_for.into_iter().zip(outcomes) {
                match outcome {
                    Outcome::Written(_) => answers[index] = Some(Ok(answer)),
                    Outcome::Found(stored) => pending.push((index, stored)),
                }
            }
        }
        let or_busy = |(answer, request): (Option<_>, &Request)| {
            answer.unwrap_or_else(|| Err(Error::busy(request.key())))
        };
        Ok(answers.into_iter().zip(&requests).map(or_busy).collect())
    }

    pub(super) async fn create_part(&self, keys: Vec<(Key, NewKey)>) -> BatchResult<bool> {
        keys.iter().try_for_each(|(_, new)| new.validate())?;
        self.check_place().await?;
        let swaps = keys.iter().map(|(key, new)| Swap {
            key,
            old: None,
            new: encode(&Counter::starting(key, new), b"{}"),
        });
        let outcomes = self.values.swap_many(swaps.collect()).await?;
        let is_new = |(outcome, (key, _)): (Outcome<D>, &(Key, NewKey))| match outcome {
            Outcome::Written(_) => Ok(true),
            Outcome::Found(Some(_)) => Ok(false),
            // A server may turn away all of several writes that race.
            Outcome::Found(None) => Err(Error::busy(key)),
        };
        Ok(outcomes.into_iter().zip(&keys).map(is_new).collect())
    }
}

pub(super) fn advanced(request: &Request, counter: &Counter) -> Option<Counter> {
    Some(counter.clone().with_next_id(request.try_against(counter).ok()?.range()?.end))
}

/// The answer that a key's value calls for, and the swap that must succeed first.
fn plan<V>(
    request: &Request,
    stored: Option<Stored<V>>,
) -> Result<(Reservation, Option<Swap<'_, V>>)> {
    let key = request.key();
    let stored = stored.ok_or_else(|| Error::unknown_key(key))?;
    let before = decode(key, &stored.value)?;
    let swap = advanced(request, &before).map(|after| Swap {
        key,
        new: encode(&after, &stored.value),
        old: Some(stored),
    });
    Ok((request.try_against(&before)?, swap))
}
