//! How a process follows the stage of its pair.
//!
//! The primary holds the stage, and the witness a copy. The process goes by the highest that it has
//! seen on either, so a store that has been set back cannot take it back into a pause, or out of one.

use std::{
    pin::pin,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicI64, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::future::{Either, select};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{
    pair::Pair,
    requirement::{
        CHECK_INTERVAL, WitnessRecord, WitnessState, copy_key, digest, primary_key, raise,
        read_stage, stage_key, witness_key,
    },
    stage::{Phase, Stage},
};
use crate::{
    NewKey, Result, backend::History, shared_look::SharedLook, widths::none_if_not_allowed,
};

/// How often the primary is asked about a pause, while a call waits for the witness.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How long a look during a pause waits for the witness, which is likely away.
const PATIENCE_IN_A_PAUSE: Duration = Duration::from_millis(500);
/// How long the witness is then left alone.
const REST_IN_A_PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Standing {
    highest: AtomicI64,
    looks: SharedLook<Look>,
    /// Callers who find a look due wait here for the first of them.
    due_looks: SharedLook<()>,
    pub histories: SharedLook<Option<History>>,
    /// Set once it is settled whether this pair made the store's first key.
    pub first_key: tokio::sync::OnceCell<()>,
    /// When the primary was last polled. The lock is held by the one call that polls for all.
    polled_at: tokio::sync::Mutex<Option<Instant>>,
    memory: Mutex<Memory>,
}

#[derive(Clone, Copy, Default)]
struct Memory {
    /// When a look last succeeded.
    looked_at: Option<Instant>,
    /// When the witness last failed to answer during a pause.
    unanswered_at: Option<Instant>,
    /// The generation whose witness this one was found to be, and the primary's number there.
    recognised: Option<(i64, i64)>,
}

/// What the two stores said.
#[derive(Clone, Copy)]
pub(super) struct Look {
    pub primary: Stage,
    /// `None` if the witness is paused and did not answer.
    pub witness: Option<Stage>,
    pub highest: Stage,
    /// The number by which the witness knows the primary.
    pub primary_number: i64,
}

impl Look {
    pub fn is_paused(&self) -> bool {
        self.highest.phase() == Phase::Paused
    }

    /// Whether the primary has forgotten a pause, and so the reservations that were made in it.
    pub fn has_lost_a_pause(&self) -> bool {
        self.is_paused() && self.primary < self.highest
    }

    /// Whether the witness has every range that was issued, and so can vouch for the primary.
    pub fn is_witness_current(&self) -> bool {
        self.highest == Stage::NONE
            || (self.witness == Some(self.highest) && self.highest.phase() == Phase::Required)
    }

    pub fn state(&self) -> WitnessState {
        match self.highest.phase() {
            Phase::NoWitness => WitnessState::Optional,
            Phase::Paused => WitnessState::Paused,
            // Only the primary's own record keeps other processes out.
            _ if self.primary.phase() == Phase::NoWitness => WitnessState::Optional,
            _ if self.is_witness_current() => WitnessState::Required,
            _ => WitnessState::Resuming,
        }
    }
}

impl Standing {
    pub fn highest(&self) -> Stage {
        Stage(self.highest.load(SeqCst))
    }

    pub fn note(&self, stage: Stage) -> Stage {
        Stage(self.highest.fetch_max(stage.0, SeqCst)).max(stage)
    }

    pub fn is_paused(&self) -> bool {
        self.highest().phase() == Phase::Paused
    }

    /// Makes the next look ask a witness that was being left alone, and says whether it was.
    pub fn end_the_rest(&self) -> bool {
        self.memory().unanswered_at.take().is_some()
    }

    fn is_look_due(&self) -> bool {
        self.memory().looked_at.is_none_or(|at| at.elapsed() > CHECK_INTERVAL)
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pair {
    /// Makes a call on both stores. Gives `None` if the witness is paused, or turns out to be while
    /// the call waits for it.
    pub async fn unless_paused<T>(
        &self,
        call: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        // In a forked child this fails, before any inherited lock is taken.
        self.primary.queue.runtime()?;
        if self.standing.is_paused() {
            self.look_if_due().await?;
            if self.standing.is_paused() {
                return Ok(None);
            }
        }
        let attempt = async {
            self.look_if_due().await?;
            if self.standing.is_paused() { Ok(None) } else { call.await.map(Some) }
        };
        let outcome = match select(pin!(attempt), pin!(self.until_paused())).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right(_) => return Ok(None),
        };
        match outcome {
            Err(error) if error.blames_the_store() && !self.primary.queue.is_store_away() => {
                let _ = self.poll_primary().await;
                if self.standing.is_paused() { Ok(None) } else { Err(error) }
            }
            outcome => outcome,
        }
    }

    /// Reads both stages, after this call began, and gives back to either store what it has lost.
    pub async fn look(&self) -> Result<Look> {
        self.standing.looks.fresh(self.take_a_look(false)).await
    }

    /// [`look`](Self::look), which fails unless the witness answers.
    pub async fn look_at_both(&self) -> Result<Look> {
        Box::pin(self.take_a_look(true)).await
    }

    async fn look_if_due(&self) -> Result<()> {
        if !self.standing.is_look_due() {
            return Ok(());
        }
        let look_unless_done = async {
            if self.standing.is_look_due() { self.look().await.map(drop) } else { Ok(()) }
        };
        self.standing.due_looks.fresh(look_unless_done).await
    }

    async fn until_paused(&self) {
        sleep(POLL_INTERVAL).await;
        let mut polled_at = self.standing.polled_at.lock().await;
        while !self.standing.is_paused() {
            if let Some(at) = *polled_at {
                sleep_until(at + POLL_INTERVAL).await;
            }
            *polled_at = Some(Instant::now());
            // If the primary is away, the call itself fails.
            let _ = self.poll_primary().await;
        }
    }

    pub async fn poll_primary(&self) -> Result<Stage> {
        let stage = read_stage(&self.primary.queue, &stage_key()?).await;
        let stage = stage.map_err(|error| self.primary.blame(error))?;
        self.standing.note(stage);
        Ok(stage)
    }

    async fn take_a_look(&self, needs_witness: bool) -> Result<Look> {
        let mut primary = self.poll_primary().await?;
        let primary_number = self.primary_number(primary).await?;
        let witness = self.read_copy(primary_number, needs_witness).await?;
        let highest = self.standing.note(witness.unwrap_or_default());
        if primary < highest {
            // An operator may have moved both on between the two reads.
            primary = self.poll_primary().await?;
        }
        let mut look = Look { primary, witness, highest: highest.max(primary), primary_number };
        if look.witness.is_some() && look.highest.phase() != Phase::NoWitness {
            self.check_it_is_the_witness(&look).await?;
        }
        let written = if self.may_have_missed_a_pause(&look).await? {
            self.await_a_resumption(&mut look).await
        } else {
            self.give_back_records(&mut look).await
        };
        // If this user may not write them, or the store cannot just now, the next look tries again.
        if let Err(error) = written {
            tracing::debug!(%error, "cannot restore the record of the witness");
        }
        self.standing.memory().looked_at = Some(Instant::now());
        Ok(look)
    }

    /// As the primary has recorded it, or else as it would.
    pub async fn primary_number(&self, stage: Stage) -> Result<i64> {
        let recognised = self.standing.memory().recognised;
        let generation = self.standing.highest().generation();
        if let Some((_, number)) = recognised.filter(|(known, _)| *known == generation) {
            return Ok(number);
        }
        let recorded = match stage.phase() {
            Phase::NoWitness => None,
            _ => none_if_not_allowed(self.primary.get(&primary_key(stage)?).await)?,
        };
        let place = self.primary.queue.store().place();
        Ok(recorded.map_or(digest(place.as_deref()), |counter| counter.next_id()))
    }

    async fn read_copy(&self, primary_number: i64, is_needed: bool) -> Result<Option<Stage>> {
        let key = copy_key(primary_number)?;
        let read = read_stage(&self.witness.queue, &key);
        if is_needed || !self.standing.is_paused() {
            return read.await.map(Some).map_err(|error| self.witness.blame(error));
        }
        // The witness is asked all the same, since the primary may be a backup from a past pause.
        let unanswered_at = self.standing.memory().unanswered_at;
        if unanswered_at.is_some_and(|at| at.elapsed() < REST_IN_A_PAUSE) {
            return Ok(None);
        }
        let copy = timeout(PATIENCE_IN_A_PAUSE, read).await.ok().and_then(Result::ok);
        self.standing.memory().unanswered_at = copy.is_none().then(Instant::now);
        Ok(copy)
    }

    /// A witness is known by its copy of the stage. One that has lost that is known by its place, or
    /// by this process having known it before.
    async fn check_it_is_the_witness(&self, look: &Look) -> Result<()> {
        let generation = look.highest.generation();
        let has_copy = look.witness.is_some_and(|copy| {
            copy.generation() == generation && copy.phase() != Phase::NoWitness
        });
        let recognised = Some((generation, look.primary_number));
        if !has_copy && self.standing.memory().recognised != recognised {
            let recorded =
                none_if_not_allowed(self.primary.get(&witness_key(look.highest)?).await)?;
            let place = digest(self.witness.queue.store().place().as_deref());
            if recorded.as_ref().is_some_and(|recorded| recorded.next_id() != place) {
                return Err(WitnessRecord::new(look.highest, recorded).refusal("another"));
            }
        }
        self.standing.memory().recognised = recognised;
        Ok(())
    }

    /// A recovery that cannot reach the witness may leave the primary paused at a stage that the
    /// witness has already passed. The witness then lacks the ranges of that pause.
    async fn may_have_missed_a_pause(&self, look: &Look) -> Result<bool> {
        Ok(look.is_witness_current()
            && look.primary.phase() == Phase::Paused
            && look.primary.may_follow_a_loss()
            && self.primary.history().await?.check().is_ok())
    }

    /// Records what an interrupted resumption does, so that the witness vouches for nothing until
    /// every key has been levelled.
    async fn await_a_resumption(&self, look: &mut Look) -> Result<()> {
        let pausing = look.highest.on_to(Phase::Pausing);
        let required = pausing.on_to(Phase::Required);
        look.witness = Some(pausing);
        self.raise_copy(look, pausing).await?;
        self.record_on_primary(required, look.primary_number).await?;
        look.primary = required;
        look.highest = required;
        Ok(())
    }

    async fn give_back_records(&self, look: &mut Look) -> Result<()> {
        let Some(witness) = look.witness.filter(|_| look.highest != Stage::NONE) else {
            return Ok(());
        };
        let copy_key = copy_key(look.primary_number)?;
        let has_ended_a_pause = matches!(witness.phase(), Phase::Pausing | Phase::Paused)
            && look.highest.phase() == Phase::Required;
        // After a pause, the copy moves on only once every key has been levelled. Nor does it while
        // the primary has changed, since a witness that is behind must not vouch for that.
        if witness < look.highest
            && !has_ended_a_pause
            && (look.is_paused() || self.primary.history().await?.check().is_ok())
        {
            raise(&self.witness.queue, &copy_key, look.highest).await?;
            look.witness = Some(look.highest);
        }
        // A lost pause stays lost, and keeps the pair stopped.
        if look.primary < witness && matches!(witness.phase(), Phase::Required | Phase::NoWitness) {
            self.record_on_primary(witness, look.primary_number).await?;
            look.primary = witness;
        }
        Ok(())
    }

    /// Writes the stage to the primary, and before it the two counters of its generation.
    pub async fn record_on_primary(&self, stage: Stage, primary_number: i64) -> Result<()> {
        let primary = &self.primary.queue;
        if stage.phase() != Phase::NoWitness {
            let place = self.witness.queue.store().place();
            let at = |number: i64| NewKey::default().with_first_id(number).ignoring_history();
            let mut witness = at(digest(place.as_deref()));
            if let Some(place) = place {
                witness = witness.with_description(&place[..place.floor_char_boundary(256)]);
            }
            primary.create(&witness_key(stage)?, &witness).await?;
            primary.create(&primary_key(stage)?, &at(primary_number)).await?;
        }
        raise(primary, &stage_key()?, stage).await?;
        self.standing.note(stage);
        Ok(())
    }
}
