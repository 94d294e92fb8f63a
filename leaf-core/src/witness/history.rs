//! What a pair does when a store's guard finds that its history has changed.
//!
//! One such store stops nothing, since the other still refuses every ID that was granted before.
//! Calls bypass its guard, every key on it is levelled in the background, and then its mark is
//! renewed. The other store's guard stays on throughout, so a second loss stops the pair.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{StreamExt, future::join, stream};
use tokio::{sync::OnceCell, time::sleep};

use super::{
    lag::Lag,
    listing::Entry,
    member::{Member, Side, TARGET},
    pair::Pair,
    pausing::LOST_A_PAUSE,
};
use crate::{
    Error, ErrorKind, Result,
    backend::{History, PageRequest, backoff},
    background::{self, Task},
    queue::IfLocked,
    shared_look::SharedLook,
};

/// A call can meet a change in each store, and one verdict that was already out of date.
const MAX_RETRIES: usize = 3;
/// A few batches. With more, callers would wait for seconds behind keys that nobody has asked for.
const KEYS_LEVELLED_AT_ONCE: usize = 2000;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Verdicts {
    looks: SharedLook<()>,
    has_passed_once: OnceCell<()>,
    is_levelling: AtomicBool,
}

/// What the two histories come to.
enum Verdict {
    /// Neither has changed. This is the pair's own history.
    Unchanged(History),
    /// This side has changed as the text says, and the other vouches for it.
    Covered(Side, String),
    Stopped(String),
}

impl Pair {
    /// Makes the call, and makes it again if it met one store whose history has changed.
    pub async fn despite_one_change<T, F>(self: &Arc<Self>, call: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut retries: usize = 0;
        loop {
            match call().await {
                Err(error) if error.is_history_change() && retries < MAX_RETRIES => retries += 1,
                result => return result,
            }
            // Boxed, since it is large and seldom needed.
            Box::pin(self.check_histories()).await?;
        }
    }

    pub async fn history(self: &Arc<Self>) -> Result<History> {
        let verdict = self.judge().await?;
        self.act_on(&verdict)?;
        Ok(match verdict {
            Verdict::Unchanged(history) => history,
            Verdict::Covered(..) => History::Intact,
            Verdict::Stopped(what) => History::Changed(what),
        })
    }

    /// Makes a reservation. One that bypassed the primary's guard counts only if no pause has begun
    /// since the witness was found to vouch for it.
    pub async fn while_vouched_for<T>(
        &self,
        reserve: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let stage_before = self.standing.highest();
        let bypassed_before = self.primary.times_bypassed();
        let answer = reserve.await?;
        if self.primary.times_bypassed() == bypassed_before {
            return Ok(answer);
        }
        let look = self.look().await?;
        if look.is_witness_current() && look.highest == stage_before {
            return Ok(answer);
        }
        Err(Error::history_changed(LOST_A_PAUSE))
    }

    /// A witness that is added after a loss must not be filled from the store that was set back,
    /// because it would then vouch for those counters.
    pub async fn check_before_copying(&self) -> Result<()> {
        let is_a_recovery = self.primary.ignores_history() && self.witness.ignores_history();
        if is_a_recovery {
            return Ok(());
        }
        let check = async {
            match self.judge().await? {
                Verdict::Stopped(what) => Err(Error::history_changed(what)),
                _ => Ok(()),
            }
        };
        self.verdicts.has_passed_once.get_or_try_init(|| Box::pin(check)).await.copied()
    }

    pub async fn level_after_a_loss(&self) -> Result<Option<Side>> {
        let (side, what) = match self.judge().await? {
            Verdict::Unchanged(_) => return Ok(None),
            Verdict::Covered(side, what) => (side, what),
            Verdict::Stopped(what) => return Err(Error::history_changed(what)),
        };
        let member = self.member(side);
        member.set_ignores_history(true);
        self.level_keys(side).await?;
        // No listing has the records of the stage, which a look gives back.
        self.look_at_both().await?;

        // A further loss on either store would have undone some of that.
        let verdict = self.judge().await?;
        // This is read last, since the new mark would hide a loss that came after it.
        let history = member.history().await?;
        let is_the_same_loss = history == History::Changed(what.clone());
        match verdict {
            Verdict::Unchanged(_) => {}
            // Another leveller has renewed the mark just now.
            Verdict::Covered(still, _) if still == side && history == History::Intact => {}
            Verdict::Covered(still, _) if still == side && is_the_same_loss => {
                member.queue.renew_mark().await.map_err(|error| member.blame(error))?;
                tracing::warn!(target: TARGET, "{side} is level again on every key, after {what}");
            }
            Verdict::Covered(..) | Verdict::Stopped(_) => {
                let why = "a store was set back again while the keys were being levelled";
                return Err(Error::new(ErrorKind::Unavailable, why));
            }
        }
        member.set_ignores_history(false);
        Ok(Some(side))
    }

    /// Raises one store to the other on every key that [may be copied](Lag::check_copyable), and
    /// gives the keys on which it is still behind.
    pub async fn level_keys(&self, side: Side) -> Result<Vec<Lag>> {
        let level = async |(key, listed): Entry| {
            listed?;
            match self.lag(&key).await?.filter(|lag| lag.side == side) {
                Some(lag) if lag.check_copyable().is_ok() => {
                    self.level(&lag, IfLocked::Wait).await.map(|()| None)
                }
                left_behind => Ok(left_behind),
            }
        };
        let request = PageRequest::default().with_limit(usize::MAX);
        let mut left_behind: Vec<Lag> = Vec::new();
        let mut first_error: Option<Error> = None;
        let mut next = Some(String::new());
        while let Some(cursor) = next {
            let (entries, rest) = self.member(side.other()).list(&request, &cursor).await?;
            let calls: Vec<_> = entries.into_iter().map(level).collect();
            let mut outcomes = stream::iter(calls).buffer_unordered(KEYS_LEVELLED_AT_ONCE);
            while let Some(outcome) = outcomes.next().await {
                match outcome {
                    Ok(lag) => left_behind.extend(lag),
                    // One key's failure must not keep the others from being levelled.
                    Err(error) => first_error = first_error.or(Some(error)),
                }
            }
            next = rest;
        }
        first_error.map_or(Ok(left_behind), Err)
    }

    /// Fails if the pair has stopped. Calls that wait here together share one look at the stores.
    async fn check_histories(self: &Arc<Self>) -> Result<()> {
        self.verdicts.looks.fresh(async { self.history().await?.check() }).await
    }

    async fn judge(&self) -> Result<Verdict> {
        let (primary, witness) = join(self.primary.history(), self.witness.history()).await;
        let (side, what, other) = match (primary?, witness?) {
            (History::Changed(what), other) => (Side::Primary, what, other),
            (other, History::Changed(what)) => (Side::Witness, what, other),
            (History::Intact, _) | (_, History::Intact) => {
                return Ok(Verdict::Unchanged(History::Intact));
            }
            (History::Unguarded, other) | (other, _) => return Ok(Verdict::Unchanged(other)),
        };
        let other_side = side.other();
        Ok(match other {
            History::Changed(also) => {
                Verdict::Stopped(format!("in {side} {what}, and in {other_side} {also}"))
            }
            _ if side == Side::Primary && !self.look_at_both().await?.is_witness_current() => {
                Verdict::Stopped(format!("{LOST_A_PAUSE} or behind: {what}"))
            }
            History::Intact => Verdict::Covered(side, what),
            _ if self.member(other_side).has_keys().await? => Verdict::Covered(side, what),
            _ => Verdict::Stopped(format!("in {side} {what}, and {other_side} is empty")),
        })
    }

    fn act_on(self: &Arc<Self>, verdict: &Verdict) -> Result<()> {
        let Verdict::Covered(side, what) = verdict else {
            self.primary.set_ignores_history(false);
            self.witness.set_ignores_history(false);
            return Ok(());
        };
        self.member(side.other()).set_ignores_history(false);
        self.member(*side).set_ignores_history(true);
        let runtime = self.primary.queue.runtime()?;
        if !self.verdicts.is_levelling.swap(true, Relaxed) {
            tracing::warn!(target: TARGET, "in {side} {what}, so every key is being levelled");
            background::spawn(&runtime, Leveller(Arc::downgrade(self)));
        }
        Ok(())
    }

    /// With both guards on again, the next call that meets a change starts a new leveller.
    fn end_levelling(&self) {
        self.verdicts.is_levelling.store(false, Relaxed);
        self.primary.set_ignores_history(false);
        self.witness.set_ignores_history(false);
    }
}

impl Member {
    pub async fn has_keys(&self) -> Result<bool> {
        let mut next = Some(String::new());
        while let Some(cursor) = next {
            let (entries, rest) = self.list(&PageRequest::default(), &cursor).await?;
            if !entries.is_empty() {
                return Ok(true);
            }
            next = rest;
        }
        Ok(false)
    }
}

struct Leveller(Weak<Pair>);

impl Task for Leveller {
    async fn run(&mut self) {
        let mut failures: u32 = 0;
        while let Some(pair) = self.0.upgrade() {
            match pair.level_after_a_loss().await {
                Err(error) if !error.is_history_change() => {
                    tracing::warn!(target: TARGET, %error, "levelling failed, and will be tried again");
                }
                _ => return pair.end_levelling(),
            }
            drop(pair);
            failures = failures.saturating_add(1);
            sleep(backoff(failures, FIRST_PAUSE, LONGEST_PAUSE)).await;
        }
    }

    fn abandon(&mut self) {
        if let Some(pair) = self.0.upgrade() {
            pair.end_levelling();
        }
    }
}
