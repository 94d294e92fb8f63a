//! Reserving one range from one key on both stores.
//!
//! # Why no ID repeats
//!
//! A store that has lost no writes grants each ID once at most. [`Attempt::reserve`] returns a range
//! only if the primary granted it to this very call, and the witness then granted all of it to this
//! very call too. Two calls can thus return the same ID only if both stores granted it twice, and
//! that takes a loss on both. Nothing else in this file bears on uniqueness: counters are only ever raised,
//! and a range that is given up is a gap. The queues check that each store's answer is the range
//! that was asked for. The one exception is 0, which some layouts start at, and which is no ID.
//! A witness that has missed a pause has lost writes in this sense, so [`Pair::while_vouched_for`]
//! does not rely on one.
//!
//! # Why service returns by itself
//!
//! The witness only ever follows the primary, so one of these holds when a range reaches it:
//!
//! - It is at the range's start, and grants the range.
//! - It is lower. Earlier ranges are on their way, or it has lost writes. After a short wait it is
//!   asked for everything up to the range's end, which heals it.
//! - It is higher, and refuses. A later range overtook ours, or the primary has lost writes. The
//!   next try tells the primary where the witness is, and a primary below that is raised to it.

use std::{ops::Range, time::Duration};

use tokio::time::{Instant, sleep};

use super::{lag::Lag, member::Side, pair::Pair, standstill::Standstill};
use crate::{
    Error, ErrorKind, Key, Result,
    backend::{Counter, Request, Reservation, backoff},
    queue::IfLocked,
};

/// How long a request goes on losing races.
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// A request in a batch holds up the batch's other keys, so it soon gives up.
const MAX_RACES_LOST_IN_A_BATCH: u32 = 3;
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Attempt<'a> {
    pair: &'a Pair,
    request: &'a Request,
    key: &'a Key,
    if_locked: IfLocked,
    give_up_at: Instant,
}

/// What the witness says to a range that the primary has granted.
enum Verdict {
    Granted,
    /// Its counter is at this ID, above the range's start.
    TooLate(i64),
    /// The range's end is beyond its ceiling.
    HasNoRoom,
}

impl<'a> Attempt<'a> {
    pub fn new(pair: &'a Pair, request: &'a Request, if_locked: IfLocked) -> Self {
        let give_up_at = Instant::now() + TIME_LIMIT;
        Self { pair, request, key: request.key(), if_locked, give_up_at }
    }

    pub async fn reserve(&self) -> Result<Reservation> {
        self.check_that_the_witness_is_back().await?;
        // A primary below this has lost writes.
        let mut primary_floor = self.request.read_at().unwrap_or(0);
        let mut repeated_by_primary: Option<Range<i64>> = None;
        let mut races_lost: u32 = 0;
        loop {
            let started = Instant::now();
            let answer = self.ask_primary(primary_floor).await?;
            // An answer with no range says that the key has too little room.
            let Some(range) = answer.range() else { return Ok(answer) };
            primary_floor = match self.ask_witness(&range, races_lost).await? {
                Verdict::Granted => {
                    if let Some(lost) = repeated_by_primary {
                        self.pair.primary.note_healing(self.key, Some(lost.start), lost.end);
                    }
                    return Ok(answer);
                }
                Verdict::HasNoRoom => return Ok(Reservation::short(0)),
                Verdict::TooLate(witness_at) => witness_at,
            };

            if primary_floor > range.end {
                races_lost += 1;
                if self.if_locked == IfLocked::Fail && races_lost > MAX_RACES_LOST_IN_A_BATCH {
                    return Err(Error::busy(self.key));
                }
                // In units of a try's own length, which is how long it takes to be overtaken.
                let unit = started.elapsed().max(SHORTEST_PAUSE);
                sleep(backoff(races_lost, unit, LONGEST_PAUSE)).await;
            } else {
                // A later range would have taken the witness beyond ours, so the primary has granted
                // these IDs before. If that happens again, the two may be one store.
                if repeated_by_primary.is_some() {
                    self.pair.check_distinct(self.key).await?;
                }
                repeated_by_primary.get_or_insert(range.start..primary_floor);
            }
        }
    }

    /// Every range that the witness fails to answer for is wasted. So after such a failure, the
    /// primary is left alone until the witness has taken a write to this key.
    async fn check_that_the_witness_is_back(&self) -> Result<()> {
        if let Some(range) = self.pair.unanswered.get(self.key) {
            // Any verdict shows that it takes writes. The range itself stays a gap.
            self.confirm(&range, None).await?;
            self.pair.unanswered.remove(self.key);
        } else if self.pair.witness.queue.is_store_away() {
            self.pair.witness.get(self.key).await?;
        }
        Ok(())
    }

    /// Reserves on the primary, healing it first if it lacks the key or is below a floor.
    async fn ask_primary(&self, mut floor: i64) -> Result<Reservation> {
        let Pair { primary, witness, .. } = self.pair;
        loop {
            self.check_time()?;
            let request = self.request.clone().with_floor(floor);
            let error = match primary.reserve(request, self.if_locked).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let on_primary = match error.ids_at_risk() {
                Some(lost) => Some(Counter::new(self.key.clone(), lost.start)),
                None if error.kind() == ErrorKind::UnknownKey => None,
                None => return Err(error),
            };
            let on_witness = witness.get(self.key).await?;

            // The caller's floor is the pair's, and so is broken only if both stores are below it.
            let higher = Pair::higher(on_primary.clone(), on_witness.clone()).ok_or(error)?;
            let answer = self.request.try_against(&higher)?;
            // This was only worked out, and granted by no store, so only a refusal is passed on.
            if answer.range().is_none() {
                return Ok(answer);
            }
            floor = higher.next_id();
            if let Some(lag) = Lag::between(on_primary, on_witness)
                && lag.side == Side::Primary
            {
                match self.pair.level(&lag, self.if_locked).await {
                    // It may have lost the key once more meanwhile.
                    Err(error) if error.kind() == ErrorKind::UnknownKey => {}
                    result => result?,
                }
            }
        }
    }

    /// Asks the witness for a range that the primary has just granted.
    async fn ask_witness(&self, range: &Range<i64>, races_lost: u32) -> Result<Verdict> {
        // Some layouts start at 0, which is no ID, and which a witness need not have.
        let range = range.start.max(1)..range.end;
        if range.is_empty() {
            return Ok(Verdict::Granted);
        }
        let unanswered = self.pair.unanswered.note_if_dropped(self.key, range.clone());
        let standstill = Standstill::new(self.request, &range, races_lost);
        let verdict = self.confirm(&range, Some(standstill)).await?;
        unanswered.forget();
        Ok(verdict)
    }

    /// Has the witness grant the range, together with any IDs between its counter and the range.
    /// With a `standstill`, it first waits for earlier ranges to take those IDs.
    async fn confirm(
        &self,
        range: &Range<i64>,
        mut standstill: Option<Standstill>,
    ) -> Result<Verdict> {
        let Pair { witness, confirmed, .. } = self.pair;
        let was_at = confirmed.get(self.key);
        // Where the witness's counter is thought to be. It is never above the range's start, so a
        // grant of `from..range.end` covers the whole range.
        let mut from = range.start;
        let mut was_refused = false;
        loop {
            self.check_time()?;
            let request = self.request.for_exactly(from..range.end);
            let asked_at = Instant::now();
            match witness.reserve(request, self.if_locked).await {
                Ok(answer) if answer.range().is_some() => {
                    if from < was_at {
                        witness.note_healing(self.key, Some(from), range.start);
                    }
                    confirmed.set(self.key, range.end);
                    return Ok(Verdict::Granted);
                }
                Ok(_) => match witness.get(self.key).await?.map(|counter| counter.next_id()) {
                    Some(at) if at > range.start => return Ok(Verdict::TooLate(at)),
                    // Once, this can be a loss between the two calls.
                    Some(at) if at == from && was_refused => return Ok(Verdict::HasNoRoom),
                    Some(at) if at == from => was_refused = true,
                    at => from = at.unwrap_or(from),
                },
                Err(error) if error.kind() == ErrorKind::UnknownKey => {
                    self.copy_to_witness(range.start).await?;
                    from = range.start;
                }
                Err(error) => {
                    let at = error.ids_at_risk().ok_or(error)?.start;
                    // Each look is a call to the witness, which a crowd of keys cannot afford.
                    let may_wait = at >= was_at && !witness.is_crowded();
                    let standstill = standstill.as_mut().filter(|_| may_wait);
                    match standstill
                        .and_then(|standstill| standstill.next_pause(at, asked_at.elapsed()))
                    {
                        Some(pause) => sleep(pause).await,
                        None => from = at.min(range.start),
                    }
                }
            }
        }
    }

    /// The copy starts at the range in hand, so that the witness can still grant that.
    async fn copy_to_witness(&self, next_id: i64) -> Result<()> {
        // The read is only for the step and the description.
        let original = self.pair.primary.get(self.key).await.ok().flatten();
        let original = original.unwrap_or_else(|| Counter::new(self.key.clone(), next_id));
        self.pair.copy_to(Side::Witness, &original.with_next_id(next_id)).await.map(drop)
    }

    fn check_time(&self) -> Result<()> {
        if Instant::now() < self.give_up_at { Ok(()) } else { Err(Error::busy(self.key)) }
    }
}
