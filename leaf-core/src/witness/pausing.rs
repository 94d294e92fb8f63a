//! Requiring a witness, pausing it and resuming it.
//!
//! # Why no ID repeats
//!
//! During a pause a range is granted by the primary alone, under its guard, and the stage is read
//! *after* that. If it is still the same pause, the range came before any resumption, whose levelling will
//! thus give it to the witness. Otherwise the range is given up.
//!
//! The witness is told of a pause before the primary is, and of its end only after every key is
//! level. In between it vouches for nothing, so a primary that is set back stops the pair.
//!
//! Two losses go unnoticed: one within the pause that the primary's guard cannot see, and one that
//! erases a pause of which the witness could not be told.

use std::sync::Arc;

use tokio::time::sleep;

use super::{
    lag::{Lag, SETTLING_TIME},
    member::{Side, TARGET},
    pair::Pair,
    requirement::{WitnessState, copy_key, raise, read_stage},
    stage::{Phase, Stage},
    standing::Look,
};
use crate::{
    Error, ErrorKind, Result,
    backend::{History, Request, Reservation},
    queue::IfLocked,
};

pub(super) const LOST_A_PAUSE: &str = "the primary was set back while its witness was paused";

impl Pair {
    /// Gives `None` if the pause has ended, even if another has begun since.
    pub async fn reserve_alone(
        &self,
        request: &Request,
        if_locked: IfLocked,
    ) -> Result<Option<Reservation>> {
        let stage_before = self.standing.highest();
        let answer = self.primary.queue.reserve_as(request.clone(), if_locked).await;
        if request.ignores_history() || answer.as_ref().is_err_and(Error::is_retryable) {
            return answer.map(Some).map_err(|error| self.primary.blame(error));
        }
        let Some(history) = self.history_if_paused().await? else { return Ok(None) };
        history.check()?;
        if self.standing.highest() != stage_before {
            return Ok(None);
        }
        answer.map(Some).map_err(|error| self.primary.blame(error))
    }

    /// `None` if the witness is not paused.
    pub async fn history_if_paused(&self) -> Result<Option<History>> {
        let look = async {
            let history = self.read_history_if_paused().await?;
            // The primary may be a backup from a pause that has ended, which only the witness knows.
            if matches!(history, Some(History::Changed(_))) && self.standing.end_the_rest() {
                return self.read_history_if_paused().await;
            }
            Ok(history)
        };
        self.standing.histories.fresh(look).await
    }

    /// The history is read after the stage, which may have come from a backup.
    async fn read_history_if_paused(&self) -> Result<Option<History>> {
        let look = self.look().await?;
        if !look.is_paused() {
            return Ok(None);
        }
        Ok(Some(match self.primary.history().await? {
            History::Changed(what) => History::Changed(format!("{LOST_A_PAUSE}: {what}")),
            _ if look.has_lost_a_pause() => History::Changed(LOST_A_PAUSE.to_owned()),
            history => history,
        }))
    }

    pub async fn confirm_state(&self) -> Result<WitnessState> {
        let look = self.look_at_both().await?;
        // A look tells the witness too, but does not fail if it cannot.
        if look.is_paused() && look.witness != Some(look.highest) {
            self.raise_copy(&look, look.highest).await?;
        }
        Ok(look.state())
    }

    pub async fn require_witness(&self) -> Result<bool> {
        let look = self.look().await?;
        // An earlier try may have written the witness's copy, and then been refused by the primary.
        if look.highest.phase() == Phase::Required && look.primary.phase() == Phase::NoWitness {
            self.record_on_primary(look.highest, look.primary_number).await?;
            return Ok(true);
        }
        if look.highest.phase() != Phase::NoWitness {
            return Ok(false);
        }
        // A witness that is added after a loss must not come to vouch for the counters.
        self.check_before_copying().await?;
        let required = look.highest.on_to(Phase::Required);
        self.raise_copy(&look, required).await?;
        if read_stage(&self.primary.queue, &copy_key(look.primary_number)?).await? == required {
            return Err(Self::same_store());
        }
        self.record_on_primary(required, look.primary_number).await?;
        Ok(true)
    }

    /// A store that cannot hold the record, or a user who may not write it, goes without.
    pub async fn require_witness_if_empty(&self) -> Result<()> {
        let require = async {
            if self.standing.highest() == Stage::NONE && !self.primary.has_keys().await? {
                self.require_witness().await?;
            }
            Ok::<(), Error>(())
        };
        let once = async {
            match require.await {
                Err(error) if error.is_retryable() => Err(error),
                _ => Ok(()),
            }
        };
        self.standing.first_key.get_or_try_init(|| Box::pin(once)).await.copied()
    }

    /// Says whether the witness has heard of it.
    pub async fn pause(&self) -> Result<bool> {
        let look = match self.look().await {
            Ok(look) => Some(look),
            Err(error) if error.is_retryable() || error.kind() == ErrorKind::Denied => None,
            Err(error) => return Err(error),
        };
        let stage = self.poll_primary().await?;
        if stage.phase() == Phase::NoWitness {
            return Err(Error::invalid("the primary records no witness to pause: run `leaf sync`"));
        }
        if look.is_some_and(|look| look.has_lost_a_pause()) {
            return Err(Error::history_changed(LOST_A_PAUSE));
        }
        self.check_that_the_primary_is_whole().await?;
        // An idle key can still be low after a loss that the guard did not see.
        if look.is_some_and(|look| !look.is_paused()) {
            self.level_keys(Side::Primary).await?;
        }
        let paused = self.standing.highest().on_to(Phase::Paused);
        let pausing = Stage(paused.0 - 1);
        let tell_witness = async |stage: Stage| match look.filter(|look| look.witness.is_some()) {
            Some(look) => self.raise_copy(&look, stage).await.is_ok(),
            None => false,
        };
        if tell_witness(pausing).await {
            // A process that has just levelled the primary may be about to renew its mark.
            sleep(SETTLING_TIME).await;
            self.check_that_the_primary_is_whole().await?;
        }
        self.record_on_primary(paused, self.primary_number(stage).await?).await?;
        tracing::warn!(target: TARGET, "the witness is paused");
        Ok(tell_witness(paused).await)
    }

    /// Says whether there was a pause to end.
    pub async fn resume(self: &Arc<Self>) -> Result<bool> {
        let look = self.look_at_both().await?;
        if look.is_witness_current() || look.highest.phase() == Phase::NoWitness {
            return Ok(false);
        }
        self.check_that_no_pause_is_lost(&look).await?;
        if look.is_paused() {
            self.raise_copy(&look, look.highest).await?;
        }
        let required = look.highest.on_to(Phase::Required);
        self.record_on_primary(required, look.primary_number).await?;
        if let History::Changed(_) = self.witness.history().await? {
            self.level_after_a_loss().await?;
        }
        check_none_is_left_behind(self.level_keys(Side::Witness).await?)?;

        // The levelling may have read counters that had been set back.
        if self.poll_primary().await? < required {
            return Err(Error::history_changed(LOST_A_PAUSE));
        }
        self.check_that_no_pause_is_lost(&look).await?;
        self.raise_copy(&look, required).await?;
        tracing::warn!(target: TARGET, "the witness is resumed, and level on every key");
        Ok(true)
    }

    pub async fn raise_copy(&self, look: &Look, to: Stage) -> Result<()> {
        let raised = raise(&self.witness.queue, &copy_key(look.primary_number)?, to).await;
        raised.map_err(|error| self.witness.blame(error))
    }

    async fn check_that_no_pause_is_lost(&self, look: &Look) -> Result<()> {
        if look.has_lost_a_pause() || self.primary.history().await?.check().is_err() {
            return Err(Error::history_changed(LOST_A_PAUSE));
        }
        Ok(())
    }

    async fn check_that_the_primary_is_whole(&self) -> Result<()> {
        self.primary.history().await?.check().map_err(|error| self.primary.blame(error))
    }
}

/// The witness lacks the IDs that such a key gave during the pause, and would grant them again after
/// a restore of the primary. It cannot if the key is used up there too.
fn check_none_is_left_behind(mut lags: Vec<Lag>) -> Result<()> {
    lags.retain(|lag| lag.behind().is_none_or(|counter| counter.room() > 0));
    let Some(first) = lags.first() else { return Ok(()) };
    let message = format!(
        "the witness cannot be raised on {} key(s), such as {:?}, which are retired or at a \
         column's limit: widen that column, or run `env -u LEAF_WITNESS leaf --store WITNESS_URL \
         retire KEY --yes` (create a key that it lacks first), and then resume again",
        lags.len(),
        first.key()
    );
    Err(Error::new(ErrorKind::Exhausted, message))
}
