//! Whether the store answers. While it does not, one probe at a time stands in for all keys.

use std::ops::Range;

use tokio::time::Instant;

use super::tuning::{WARNING_INTERVAL, pause_after};
use crate::Error;

#[derive(Default)]
pub(super) struct Health {
    outage: Option<Outage>,
    /// The error of the last outage that has ended, and its time.
    past_outage: Option<(Error, Range<Instant>)>,
    /// Turns that the store has answered.
    answers: u64,
    warned_at: Option<Instant>,
}

struct Outage {
    error: Error,
    since: Instant,
    probes: u32,
    next_probe_at: Instant,
    is_logged: bool,
}

/// What to log once the schedule's lock is released.
pub(super) enum HealthChange {
    Failing(Error),
    Back,
}

impl HealthChange {
    pub fn log(self) {
        match self {
            Self::Failing(error) if error.is_history_change() => tracing::error!("{error}"),
            Self::Failing(error) => tracing::warn!(%error, "a call to the store failed"),
            Self::Back => tracing::info!("the store answers again"),
        }
    }
}

impl Health {
    pub fn answers(&self) -> u64 {
        self.answers
    }

    /// Why the store is taken to be away.
    pub fn error(&self) -> Option<&Error> {
        self.outage.as_ref().map(|outage| &outage.error)
    }

    /// Why the store is away, or else was away for most of `wait`.
    pub fn error_during(&self, wait: &Range<Instant>) -> Option<&Error> {
        let is_most = |away: &Range<Instant>| {
            away.end.saturating_duration_since(away.start.max(wait.start))
                > (wait.end - wait.start) / 2
        };
        let past = self.past_outage.as_ref().filter(|(_, away)| is_most(away));
        self.error().or(past.map(|(error, _)| error))
    }

    pub fn next_probe_at(&self) -> Option<Instant> {
        self.outage.as_ref().map(|outage| outage.next_probe_at)
    }

    /// Counts from a probe's start and not from its end, so that one which hangs on a dead
    /// connection does not delay the next.
    pub fn start_probe(&mut self, now: Instant) {
        if let Some(outage) = &mut self.outage {
            outage.probes = outage.probes.saturating_add(1);
            outage.next_probe_at = now + pause_after(outage.probes);
        }
    }

    /// The probe's callers had left, so it asked nothing.
    pub fn cancel_probe(&mut self, now: Instant) {
        if let Some(outage) = &mut self.outage {
            outage.next_probe_at = now;
        }
    }

    pub fn note_answer(&mut self, now: Instant) -> Option<HealthChange> {
        self.answers += 1;
        let Outage { error, since, is_logged, .. } = self.outage.take()?;
        self.past_outage = Some((error, since..now));
        is_logged.then_some(HealthChange::Back)
    }

    /// Takes in the failure of a turn that started when there had been `answers_before` answers.
    pub fn note_failure(
        &mut self,
        error: Error,
        answers_before: u64,
        now: Instant,
    ) -> Option<HealthChange> {
        // If others were answered meanwhile, the fault was with these keys or their connection.
        if self.outage.is_none() && self.answers == answers_before {
            let next_probe_at = now + pause_after(1);
            self.outage = Some(Outage {
                error: error.clone(),
                since: now,
                probes: 1,
                next_probe_at,
                is_logged: false,
            });
        }
        let mut should_warn = self.warned_at.is_none_or(|at| now >= at + WARNING_INTERVAL);
        if let Some(outage) = &mut self.outage {
            outage.error = error.clone();
            should_warn &= !outage.is_logged;
            outage.is_logged |= should_warn;
        }
        if !should_warn {
            return None;
        }
        self.warned_at = Some(now);
        Some(HealthChange::Failing(error))
    }
}
