//! The history guard of a SQL store.
//!
//! Every reservation has a condition in it that the mark matches the server. That is all that the
//! usual call does. Only when the condition fails does the guard *look*: it reads the mark and the
//! signals, and either stops the store or brings the mark up to date, as after a lossless failover.
//! It also looks before the first write, and now and then beside later ones, so that the mark says
//! what the replicas are like by the time that one is promoted, and when the store was last used.

mod dialect;
mod mark;
mod reading;
mod writing;

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use leaf_core::{
    ErrorKind, Key, Result,
    backend::{BatchResult, Counter, Finding, History},
};
use leaf_driver::{LOOK_INTERVAL, mark_is_gone};

pub use self::{
    dialect::{MarkDialect, Renewal, Replication},
    mark::{Mark, SIGNAL_LIMIT},
};
use self::{
    mark::Reading,
    reading::{Access, Found, Signals},
};
use crate::{
    Answer, Dialect,
    rows::{Catalog, Rows},
};

/// The condition while the table is missing. One that appears may have come from a dump.
const NEVER: &str = "FROM (SELECT 1) AS one WHERE 1 = 0";

pub(crate) struct Guard<D: Dialect> {
    rows: Arc<Rows<D>>,
    dialect: &'static dyn MarkDialect,
    state: Mutex<State>,
    /// Lets one caller look at a time.
    looking: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    signals: Signals,
    has_seen_mark: bool,
    has_tried_to_complete: bool,
    /// The answers of the audit on connecting, which spare the first look its own.
    first_audit: Option<(Instant, Vec<Answer>)>,
    /// When the last look began that found the store running.
    looked_at: Option<Instant>,
    routine_look_began_at: Option<Instant>,
    /// `None` if the table cannot hold a mark.
    condition: Option<Arc<str>>,
}

impl<D: Dialect> Guard<D> {
    /// `None` if the database has no signals, or the guard is turned off.
    pub fn new(rows: &Arc<Rows<D>>) -> Option<Arc<Self>> {
        let dialect = D::MARKS.filter(|_| rows.pool.config.is_guarded())?;
        let rows = Arc::clone(rows);
        Some(Arc::new(Self { rows, dialect, state: Mutex::default(), looking: Default::default() }))
    }

    /// The `FROM` and `WHERE` of a query that must have a row for a reservation to go ahead.
    pub async fn condition(self: &Arc<Self>) -> Result<Option<Arc<str>>> {
        let looked_at = {
            let state = self.lock();
            state.looked_at.map(|at| state.routine_look_began_at.unwrap_or(at).max(at))
        };
        match looked_at {
            // Boxed, since it is large and seldom needed.
            None => Box::pin(self.look()).await?,
            Some(at) if at.elapsed() > LOOK_INTERVAL => self.look_in_the_background(),
            Some(_) => {}
        }
        Ok(self.lock().condition.clone())
    }

    /// Reads the keys, unless the store has stopped. What a counter says then is beside the point.
    pub async fn read_keys(
        self: &Arc<Self>,
        keys: &[Key],
        catalog: Catalog,
    ) -> BatchResult<Option<Counter>> {
        let Some(condition) = self.condition().await? else {
            return self.rows.read(keys, catalog).await;
        };
        if &*condition != NEVER {
            if let Some(found) = self.rows.read_if(keys, catalog, &condition).await? {
                return Ok(found);
            }
            Box::pin(self.look()).await?;
        }
        self.rows.read(keys, catalog).await
    }

    pub async fn history(&self) -> Result<History> {
        Ok(self.read_and_judge().await?.1)
    }

    pub async fn age_of_mark(&self) -> Result<Option<Duration>> {
        Ok(match self.read().await? {
            Found::Reading(reading) => reading.age,
            Found::NoTable | Found::NoRoom => None,
        })
    }

    /// What the audit that had these answers says of the guard.
    pub async fn findings(&self, answers: Vec<Answer>) -> Result<Vec<Finding>> {
        {
            let mut state = self.lock();
            state.first_audit = state.looked_at.is_none().then(|| (Instant::now(), answers));
        }
        let (found, history) = self.read_and_judge().await?;
        let mut findings: Vec<Finding> = history.finding().into_iter().collect();
        let [data_remedy, server_remedy] = self.dialect.remedies(&self.rows.table);
        let blind_to = |event: &str, remedy: &str| {
            let fact =
                format!("the guard cannot read what shows {event}, so that would go unnoticed");
            Finding::at_risk_without_a_witness(fact, remedy)
        };
        match &found {
            Found::NoRoom => findings.push(Finding::safe(
                "the store can hold no mark of history, so a restore or a failover would not stop \
                 it; a mark takes a text key, a description or a 64-bit counter, and a server that \
                 can check it",
            )),
            Found::Reading(reading @ Reading { mark: Some(mark), .. })
                if history == History::Intact && !reading.is_being_made() =>
            {
                if reading.data.is_none() || mark.data == 0 {
                    findings.push(blind_to("a restored dump", &data_remedy));
                }
                let is_vouched_for = self.rows.pool.config.has_lossless_failovers();
                if self.lock().signals.server != Access::Readable && !is_vouched_for {
                    findings.push(blind_to("a failover", &server_remedy));
                }
            }
            _ => {}
        }
        Ok(findings)
    }

    fn look_in_the_background(self: &Arc<Self>) {
        self.lock().routine_look_began_at = Some(Instant::now());
        let guard = Arc::clone(self);
        // Whatever makes it fail, the next reservation meets too.
        tokio::spawn(async move { guard.look().await.ok() });
    }

    /// Callers who wait here together share one look.
    async fn look(&self) -> Result<()> {
        let asked_at = Instant::now();
        let turn = async { Ok(self.looking.lock().await) };
        let _only_one = self.rows.pool.config.within_timeout(turn).await?;
        if self.lock().looked_at.is_some_and(|at| at > asked_at) {
            return Ok(());
        }
        self.refresh().await
    }

    async fn refresh(&self) -> Result<()> {
        let started = Instant::now();
        let mut found = self.read_if_running().await?;
        if let Found::Reading(reading) = &found
            && self.complete(reading).await?
        {
            found = self.read_if_running().await?;
        }
        let mut is_unchanged: Option<String> = None;
        if let Found::Reading(reading @ Reading { mark: Some(_), .. }) = &found {
            let replication = self.replication(reading).await?;
            if self.keep_up_to_date(reading, &replication).await? {
                found = self.read_if_running().await?;
            }
            is_unchanged = replication.is_unchanged;
        }
        let condition: Option<String> = match &found {
            Found::Reading(reading) => {
                let is_unchanged = is_unchanged.as_deref().unwrap_or("TRUE");
                Some(format!("{} AND {is_unchanged}", self.matches(reading)))
            }
            Found::NoTable => Some(NEVER.to_owned()),
            Found::NoRoom => None,
        };
        let mut state = self.lock();
        state.looked_at = (!matches!(found, Found::NoTable)).then_some(started);
        state.condition = condition.map(Arc::from);
        Ok(())
    }

    /// Says whether it wrote the mark.
    async fn keep_up_to_date(&self, reading: &Reading, replication: &Replication) -> Result<bool> {
        // Its time is what a recovery's margin grows from. Rewriting it also gives a data signal in a
        // table of its own a new value, so that a dump of the counters alone no longer matches.
        let is_old = reading.age.is_some_and(|age| age > LOOK_INTERVAL)
            && reading.shows_all_that_is_recorded();
        if !is_old && !self.is_outdated(reading, replication) {
            return Ok(false);
        }
        match self.update(reading, replication).await {
            Ok(()) => Ok(true),
            Err(error) if reading.has_another_server() || error.kind() == ErrorKind::TimedOut => {
                Err(error)
            }
            // The mark still matches, so reservations can go on.
            Err(_) => Ok(false),
        }
    }

    /// Once it has failed, every write looks first, until a look finds the store running.
    async fn read_if_running(&self) -> Result<Found> {
        let (found, history) = self.read_and_judge().await?;
        if let Err(stop) = history.check() {
            self.lock().looked_at = None;
            return Err(stop);
        }
        Ok(found)
    }

    async fn read_and_judge(&self) -> Result<(Found, History)> {
        // This is read first, since another call may make the mark just after we have missed it.
        let expects_mark = self.lock().has_seen_mark;
        let found = self.read().await?;
        let history = self.judge(&found, expects_mark).await?;
        Ok((found, history))
    }

    async fn judge(&self, found: &Found, expects_mark: bool) -> Result<History> {
        let reading = match found {
            Found::Reading(reading) if reading.mark.is_some() => reading,
            Found::NoRoom => return Ok(History::Unguarded),
            _ if expects_mark => return Ok(mark_is_gone()),
            _ => return Ok(History::Unmarked),
        };
        self.lock().has_seen_mark = true;
        let replication = if reading.has_another_server() {
            self.replication(reading).await?
        } else {
            Replication::default()
        };
        Ok(reading.judge(
            self.dialect,
            &replication,
            self.rows.pool.config.has_lossless_failovers(),
        ))
    }

    async fn replication(&self, reading: &Reading) -> Result<Replication> {
        let first_audit = self.lock().first_audit.take();
        let answers = match first_audit {
            Some((at, answers))
                if at.elapsed() < LOOK_INTERVAL && !reading.has_another_server() =>
            {
                answers
            }
            _ => self.rows.pool.audit_answers().await?,
        };
        Ok(self.dialect.replication(&answers, reading.server.unwrap_or_default()))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
