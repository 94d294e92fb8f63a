//! One request on its way to a range that both stores have granted. No I/O happens here.
//!
//! The primary grants a range. The witness must then grant all of it too: at once if it stood at
//! the range's start, or together with the IDs below if it stands still lower down. If it has passed the start,
//! either a later range overtook ours or the primary has lost writes. Both cases take one way out:
//! read the witness, and ask the primary again with that counter as the floor.
//!
//! The witness only follows the primary, so a primary below it has certainly lost writes.

use std::{ops::Range, time::Duration};

use tokio::time::Instant;

use super::{
    lag::{Lag, SETTLING_TIME},
    member::Side,
};
use crate::{
    Error, ErrorKind, Result,
    backend::{Counter, Request, Reservation},
    ids,
};

/// While the witness moves, earlier ranges are still arriving, and overtaking would waste them.
const LOOKS_BEFORE_OVERTAKING: u32 = 4;
/// With room for fewer ranges than this, one that is abandoned may not be replaced.
const RANGES_NEAR_CEILING: u64 = 16;
/// How long one of those waits for an earlier one, whose client may have died.
const PATIENCE_NEAR_CEILING: Duration = Duration::from_secs(2);

pub(super) struct Claim<'a> {
    pub request: &'a Request,
    pub step: Step,
    /// The witness's counter, when it was last read.
    witness_was_at: i64,
    /// Where the witness was last found below the primary.
    pub standstill: Option<Standstill>,
    /// Ranges that were abandoned because another client overtook them.
    pub races_lost: u32,
    /// Ranges that the witness was found exactly at the end of, as the primary itself would be.
    pub echoes: u32,
    /// By side: the counter that it was found at, if it had the key, and the other's.
    pub losses: [Option<(Option<i64>, i64)>; 2],
}

pub(super) enum Step {
    AskPrimary,
    AskWitness(Offer),
    /// The witness lacks the key.
    CopyToWitness(Offer),
    ReadWitness(Setback),
    RaisePrimary(Lag),
    Done(Result<Reservation>),
}

/// A range that the primary has granted.
#[derive(Clone)]
pub(super) struct Offer {
    answer: Reservation,
    /// The part of it that the witness has yet to grant.
    pub unconfirmed: Range<i64>,
    /// Where the witness's counter is thought to be.
    witness_at: i64,
}

/// For how long, and for how many looks, the witness has been at one place.
pub(super) struct Standstill {
    at: i64,
    since: Instant,
    pub looks: u32,
}

/// Why the primary's answer is of no use.
#[derive(Clone)]
pub(super) enum Setback {
    LacksKey,
    BelowFloor { found: i64 },
    WitnessPassed(Range<i64>),
}

/// What a claim should wait for before its next step.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Pause {
    None,
    /// A lock on the witness, or an earlier range that is on its way there.
    ForWitness,
    AfterLostRace,
}

impl Offer {
    /// All that lies between the witness's counter and the range's end.
    pub fn request(&self, of: &Request) -> Request {
        let (from, to) = (self.witness_at, self.unconfirmed.end);
        Request::new(of.key().clone(), to.abs_diff(from)).with_floor(from).with_ceiling(to - 1)
    }

    fn is_near_ceiling(&self, request: &Request) -> bool {
        ids::room(self.unconfirmed.end, request.ceiling()) / RANGES_NEAR_CEILING < request.size()
    }
}

impl<'a> Claim<'a> {
    pub fn new(request: &'a Request) -> Self {
        let step = Step::AskPrimary;
        Self {
            request,
            step,
            witness_was_at: 0,
            standstill: None,
            races_lost: 0,
            echoes: 0,
            losses: [None; 2],
        }
    }

    pub fn primary_request(&self) -> Request {
        self.request.clone().with_floor(self.witness_was_at)
    }

    pub fn fail(&mut self, error: Error) {
        self.step = Step::Done(Err(error));
    }

    pub fn note_loss(&mut self, side: Side, found: Option<i64>, other_had: i64) {
        self.losses[side as usize].get_or_insert((found, other_had));
    }

    pub fn accept_from_primary(&mut self, answer: Result<Reservation>) {
        let answer = match answer {
            Ok(answer) => answer,
            Err(error) => {
                self.step = match error.ids_at_risk() {
                    Some(lost) => Step::ReadWitness(Setback::BelowFloor { found: lost.start }),
                    None if error.kind() == ErrorKind::UnknownKey => {
                        Step::ReadWitness(Setback::LacksKey)
                    }
                    None => Step::Done(Err(error)),
                };
                return;
            }
        };
        self.step = match answer.range() {
            None => Step::Done(Ok(answer)),
            Some(range) if range.start < 0 || ids::len(&range) != self.request.size() => {
                let what = format!("a request for {} IDs with {range:?}", self.request.size());
                Step::Done(Err(Error::backend_fault(what).within(Side::Primary)))
            }
            Some(range) if range.start < self.primary_request().floor() => {
                Step::ReadWitness(Setback::BelowFloor { found: range.start })
            }
            // Some layouts start at 0, which is no ID, and which a witness need not have.
            Some(Range { end: 1, .. }) => Step::Done(Ok(answer)),
            Some(range) => {
                let start = range.start.max(1);
                Step::AskWitness(Offer { answer, unconfirmed: start..range.end, witness_at: start })
            }
        };
    }

    /// Only a claim that is told the time can choose to wait.
    pub fn accept_from_witness(
        &mut self,
        mut offer: Offer,
        answer: Result<Reservation>,
        now: Option<Instant>,
    ) -> Pause {
        let Range { start, end } = offer.unconfirmed;
        let found = match answer.map(|answer| answer.range().ok_or(answer.left())) {
            Ok(Ok(granted)) if granted.start <= start && granted.end >= end => {
                self.step = Step::Done(Ok(offer.answer));
                return Pause::None;
            }
            // It ignored the floor, and granted a lower range.
            Ok(Ok(granted)) if granted.start <= start => {
                self.check_witness_against_floor(granted.start, start);
                offer.unconfirmed.start = start.max(granted.end);
                Some(granted.end)
            }
            Ok(Ok(_)) => None,
            Ok(Err(left)) => {
                end.checked_sub_unsigned(left).filter(|at| *at > offer.witness_at && *at <= start)
            }
            Err(error) if error.is_busy() => {
                self.step = Step::AskWitness(offer);
                return Pause::ForWitness;
            }
            Err(error) => match error.ids_at_risk() {
                Some(lost) => {
                    self.check_witness_against_floor(lost.start, start);
                    if now.is_some_and(|now| self.should_wait(&offer, lost.start, now)) {
                        self.step = Step::AskWitness(offer);
                        return Pause::ForWitness;
                    }
                    Some(lost.start)
                }
                None => {
                    let is_missing = error.kind() == ErrorKind::UnknownKey;
                    self.step = if is_missing {
                        Step::CopyToWitness(offer)
                    } else {
                        Step::Done(Err(error))
                    };
                    return Pause::None;
                }
            },
        };
        self.step = match found {
            Some(witness_at) => Step::AskWitness(Offer { witness_at, ..offer }),
            None => Step::ReadWitness(Setback::WitnessPassed(start..end)),
        };
        Pause::None
    }

    /// Whether to let an earlier range reach the witness, which was `found` below ours.
    fn should_wait(&mut self, offer: &Offer, found: i64, now: Instant) -> bool {
        // After a loss, what lies in between is not on its way.
        if self.losses.iter().any(Option::is_some) {
            return false;
        }
        let standstill = self.standstill.take().filter(|standstill| standstill.at == found);
        let Standstill { since, looks, .. } = self
            .standstill
            .insert(standstill.unwrap_or(Standstill { at: found, since: now, looks: 0 }));
        *looks += 1;
        let is_near_ceiling = offer.is_near_ceiling(self.request);
        if *looks < LOOKS_BEFORE_OVERTAKING
            || (is_near_ceiling && now < *since + PATIENCE_NEAR_CEILING)
        {
            return true;
        }
        // With no floor to go by, only a long standstill shows that the witness has lost writes.
        let has_no_floor = self.request.floor() <= 1;
        if has_no_floor && now >= *since + SETTLING_TIME {
            self.note_loss(Side::Witness, Some(found), offer.unconfirmed.start);
            return false;
        }
        has_no_floor
    }

    /// Below the primary, it may only be waiting for a range. Below the floor, it has lost one.
    fn check_witness_against_floor(&mut self, found: i64, primary_at: i64) {
        if found.max(1) < self.request.floor() {
            self.note_loss(Side::Witness, Some(found), primary_at);
        }
    }

    /// `ranges_come_in_turn` says that the witness stops only at the end of a confirmed range.
    pub fn accept_witness_counter(
        &mut self,
        setback: Setback,
        counter: Option<Counter>,
        ranges_come_in_turn: bool,
    ) -> Pause {
        let (key, floor) = (self.request.key(), self.request.floor());
        let witness_at = counter.as_ref().map_or(0, Counter::next_id);
        let primary_at = match &setback {
            Setback::LacksKey => None,
            Setback::BelowFloor { found } => Some(*found),
            Setback::WitnessPassed(range) => Some(range.end),
        };
        // The floor is the pair's: it is broken only if both stores are below it.
        let highest = witness_at.max(primary_at.unwrap_or(0));
        let pair = counter.clone().map(|counter| counter.with_next_id(highest));
        self.witness_was_at = witness_at;
        self.step = match (setback, counter) {
            (Setback::LacksKey, None) => Step::Done(Err(Error::unknown_key(key))),
            _ if highest < floor => Step::Done(Err(Error::moved_back(key, highest, floor))),
            _ if let Some(short) =
                pair.map(|it| self.request.against(&it)).filter(|it| it.range().is_none()) =>
            {
                Step::Done(Ok(short))
            }
            (Setback::WitnessPassed(range), _) => {
                self.step = Step::AskPrimary;
                // A range that overtook ours would have taken the witness beyond its end.
                if !(range.start < witness_at && witness_at <= range.end) {
                    self.races_lost += 1;
                    return Pause::AfterLostRace;
                }
                self.echoes += u32::from(witness_at == range.end);
                if ranges_come_in_turn {
                    self.note_loss(Side::Primary, Some(range.start), witness_at);
                }
                return Pause::None;
            }
            (_, Some(ahead)) if primary_at < Some(witness_at) => {
                let behind = primary_at.map(|at| Counter::new(key.clone(), at));
                Step::RaisePrimary(Lag { side: Side::Primary, behind, ahead })
            }
            _ => Step::AskPrimary,
        };
        Pause::None
    }
}
