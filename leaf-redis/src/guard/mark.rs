//! The mark, and what it says beside a primary's replication ID. No I/O happens here.
//!
//! A primary takes a new `master_replid` when it starts, and when it is promoted. Only a promoted one
//! keeps the old ID, as `master_replid2`.

use std::time::{Duration, SystemTime};

use crate::info::Info;

/// The IDs of earlier primaries are kept too, since another process may know a shard that this one
/// does not.
const MAX_PAST_HISTORIES: usize = 32;

#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub(super) struct Mark {
    /// The replication IDs under which the counters are known to be whole, the newest first.
    pub histories: Vec<String>,
    /// Whether the last process to look had every write wait for all replicas.
    pub is_synchronous: bool,
    /// Why the store has stopped. It is stored, because a restart wipes the signs of a promotion.
    pub stop: Option<String>,
    /// When a process that reserves last found the store running, since 1970.
    pub written_at: Option<Duration>,
}

#[derive(Clone, Debug)]
pub(super) struct Primary {
    pub history: String,
    /// Whether it was promoted from a replica that can lag.
    was_promoted: bool,
}

impl Primary {
    /// `None` for a replica, and for a server that has no replication ID.
    pub fn of(info: &Info) -> Option<Self> {
        let history = info.get("master_replid").filter(|_| info.get("role") == Some("master"))?;
        let earlier = info.get("master_replid2").unwrap_or_default();
        Some(Self {
            history: history.to_owned(),
            was_promoted: earlier.contains(|digit| digit != '0') && !info.is_memorydb(),
        })
    }
}

impl Mark {
    pub fn age(&self) -> Option<Duration> {
        now().checked_sub(self.written_at?)
    }

    /// Why this primary may lack writes, if it may.
    pub fn objection(&self, primary: &Primary, has_lossless_failovers: bool) -> Option<String> {
        if self.histories.contains(&primary.history) {
            return None;
        }
        let may_have_lost = primary.was_promoted && !self.is_synchronous && !has_lossless_failovers;
        let promotion = || {
            let history = &primary.history;
            format!("a replica that may have lacked writes was promoted (its ID is {history:.8})")
        };
        self.stop.clone().or_else(|| may_have_lost.then(promotion))
    }

    /// The same mark, with these primaries accepted.
    pub fn accepting(&self, primaries: &[&Primary]) -> Self {
        let mut histories: Vec<String> = Vec::new();
        for primary in primaries.iter().filter(|primary| !self.histories.contains(&primary.history))
        {
            histories.push(primary.history.clone());
        }
        let is_current =
            |history: &String| primaries.iter().any(|primary| primary.history == *history);
        for (age, history) in self.histories.iter().enumerate() {
            if age < MAX_PAST_HISTORIES || is_current(history) {
                histories.push(history.clone());
            }
        }
        Self { histories, ..self.clone() }
    }
}

pub(super) fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

#[cfg(test)]
mod tests;
