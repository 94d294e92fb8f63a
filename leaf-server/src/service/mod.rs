//! What the service does, whatever the protocol. A protocol reaches keys only through a
//! [`Caller`], each of whose methods checks its right.

mod history;
mod issuing;
mod listing;
mod passing_through;
mod probes;
mod readiness;
mod reload;
mod widths;

use std::{
    collections::HashMap,
    ops::Range,
    sync::{
        Arc, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use leaf_core::{
    Allocator, Key, Options, Revision, Stats,
    backend::{Side, SnowflakeKey, StoreQueue},
};
use leaf_numbers::Numbers;
use leaf_snowflake::Snowflake;

pub(crate) use self::issuing::{MAX_COUNT, MAX_SIZE};
use self::{history::LastStop, probes::Probe, readiness::Readiness, widths::PlainKeys};
use crate::{
    Settings,
    access::{Digest, Grant, Right},
    budget::Budget,
    metrics::Metrics,
    problem::Problem,
    settings::KeyRule,
};

pub(crate) struct Service {
    allocator: Allocator,
    pub metrics: Metrics,
    pub limits: Limits,
    current: RwLock<Arc<Current>>,
    pub budget: Budget,
    reloading: tokio::sync::Mutex<()>,
    /// The allocator's queue, with a request's deadline.
    queue: StoreQueue,
    /// Whether it listens beyond loopback.
    pub is_exposed: AtomicBool,
    /// Whether it is about to stop, and so wants no new traffic.
    pub is_draining: AtomicBool,
    /// Whether anybody has asked for a Snowflake ID.
    are_snowflakes_in_demand: AtomicBool,
    probes: Vec<Probe>,
    readiness: Readiness,
    last_stop: LastStop,
    plain_keys: PlainKeys,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// How long a request may wait for the store.
    pub timeout: Duration,
    /// How long a client may take to send a request, or to take an answer.
    pub idle_timeout: Duration,
    /// Of a key with none of its own.
    pub floor: i64,
    pub ceiling: i64,
}

struct Current {
    revision: Revision,
    settings: Settings,
    series: HashMap<String, Numbers>,
    snowflake: Option<Snowflake>,
}

/// Somebody whom the service has let in.
#[derive(Clone)]
pub(crate) struct Caller {
    service: Arc<Service>,
    grant: Arc<Grant>,
    /// Spares most services a look at the settings for each ID.
    has_series: bool,
}

impl Service {
    pub fn new(allocator: Allocator, metrics: Metrics, limits: Limits) -> Self {
        let probes = match &metrics.pair {
            Some(pair) => {
                [Side::Primary, Side::Witness].map(|side| Probe::new(side, pair.queue(side))).into()
            }
            None => vec![Probe::new(Side::Primary, allocator.queue())],
        };
        let nothing = Current {
            revision: Revision::next(),
            settings: Settings::default(),
            series: HashMap::new(),
            snowflake: None,
        };
        Self {
            queue: allocator.queue().with_timeout(limits.timeout),
            allocator,
            metrics,
            limits,
            current: RwLock::new(nothing.into()),
            budget: Budget::default(),
            reloading: Default::default(),
            is_exposed: false.into(),
            is_draining: false.into(),
            are_snowflakes_in_demand: false.into(),
            probes,
            readiness: Readiness::default(),
            last_stop: LastStop::default(),
            plain_keys: PlainKeys::default(),
        }
    }

    pub fn admit(self: &Arc<Self>, token: Option<&Digest>) -> Result<Caller, Problem> {
        let current = self.current.read().unwrap_or_else(PoisonError::into_inner);
        if current.settings.needs_no_token() && self.is_exposed.load(Relaxed) {
            return Err(Problem::Unauthorized);
        }
        let grant = current.settings.access.grant_for(token).ok_or(Problem::Unauthorized)?;
        Ok(Caller {
            service: Arc::clone(self),
            grant: Arc::clone(grant),
            has_series: !current.series.is_empty(),
        })
    }

    pub fn snowflake(&self) -> Option<Snowflake> {
        self.current.read().unwrap_or_else(PoisonError::into_inner).snowflake.clone()
    }

    fn current(&self) -> Arc<Current> {
        Arc::clone(&self.current.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// The lowest and the highest ID that the key may issue.
    fn bounds(&self, key: &str) -> (i64, i64) {
        let current = self.current();
        let counts_time = Key::new(key).is_ok_and(|key| SnowflakeKey::of(&key).is_some());
        if counts_time || current.settings.series_of(key).is_some() {
            return (1, leaf_core::MAX_ID);
        }
        self.bounds_under(&current.settings.rule_for(key))
    }

    /// `width` is a further ceiling, which the settings do not know of.
    fn options_under(&self, current: &Current, key: &str, width: i64) -> Options {
        let rule = current.settings.rule_for(key);
        let (_, ceiling) = self.bounds_under(&rule);
        rule.options().ceiling(ceiling.min(width)).given_at_every_open().revision(current.revision)
    }

    fn bounds_under(&self, rule: &KeyRule) -> (i64, i64) {
        (rule.floor.unwrap_or(self.limits.floor), rule.ceiling.unwrap_or(self.limits.ceiling))
    }
}

impl Caller {
    /// Before anything else, so that a refusal does not show whether the key exists.
    fn check(&self, right: Right, key: &str) -> Result<(), Problem> {
        if self.grant.has(right) && self.grant.covers(key) {
            return Ok(());
        }
        parse_key(key)?;
        Err(Problem::forbidden(&self.grant.name, right, Some(key)))
    }

    pub fn check_right(&self, right: Right) -> Result<(), Problem> {
        if self.grant.has(right) {
            return Ok(());
        }
        Err(Problem::forbidden(&self.grant.name, right, None))
    }

    /// The open keys that the caller may read, in the order of their names.
    pub fn open_keys(&self) -> Result<Vec<Stats>, Problem> {
        self.check_right(Right::Read)?;
        let mut stats = self.service.allocator.stats();
        stats.retain(|stats| self.grant.covers(stats.key().as_str()));
        Ok(stats)
    }

    /// `None` unless the key is open, and the caller may read it.
    pub fn stats(&self, key: &Key) -> Option<Stats> {
        self.check(Right::Read, key.as_str()).ok()?;
        self.service.allocator.opened(key).map(|sequence| sequence.stats())
    }

    /// The figures of the whole service, for a caller who may read every key.
    pub fn totals(&self) -> Option<&Metrics> {
        (self.grant.has(Right::Read) && self.grant.covers_all()).then_some(&self.service.metrics)
    }

    fn log_range(&self, key: &str, ids: &Range<i64>) {
        self.service.metrics.segment_ids.inc_by(ids.end.abs_diff(ids.start));
        let Range { start, end } = *ids;
        let token = self.grant.name.as_str();
        tracing::info!(target: "leaf_core::ranges", key, start, end, token, "gave out a range");
    }
}

pub(crate) fn parse_key(key: &str) -> Result<Key, Problem> {
    Key::of_user(key).map_err(Problem::bad_input)
}
