//! The history guard. The mark is a document that repeats the collection's UUID, which a restore
//! changes. Majority writes see to failovers.
//!
//! `findAndModify` cannot be told to expect a UUID, so that is read again after each write. A
//! collection never gets an old UUID back, so one that still has it had it during the write.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant, SystemTime},
};

use leaf_core::{Error, ErrorKind, Result, backend::History};
use leaf_driver::{LOOK_INTERVAL, MARK_NAME, mark_is_gone, warn_of_no_mark};
use mongodb::{
    bson::{Document, RawBson, doc},
    options::FindOptions,
};

use super::Store;
use crate::{
    catalog::{if_allowed, specification},
    shape::{TIME_FIELD, UUID_FIELD},
    write::{Before, Write},
};

#[derive(Default)]
pub(super) struct Guard(Mutex<State>);

#[derive(Default)]
struct State {
    has_seen_mark: bool,
    has_failed_to_mark: bool,
    kept_at: Option<Instant>,
    /// What the collection was like when the store was last found running.
    accepted: Option<Identity>,
}

#[derive(Clone, Debug, Eq, PartialEq)]
enum Identity {
    Uuid(String),
    NoCollection,
    /// This user may not ask, or the server gives none.
    Hidden,
}

impl Store {
    /// Makes the write, and gives its outcome only if the store's history is intact.
    pub(super) async fn guarded<T, F>(
        &self,
        ignores_history: bool,
        write: impl Fn() -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        if ignores_history || !self.config().is_guarded() {
            return write().await;
        }
        for _ in 0..2 {
            let accepted = self.guard.lock().accepted.clone();
            let before = match accepted {
                Some(accepted) => accepted,
                // Boxed, since it is large and seldom needed.
                None => Box::pin(self.look()).await?,
            };
            let outcome = write().await;
            if before == Identity::Hidden || outcome.as_ref().is_err_and(Error::blames_the_store) {
                return outcome;
            }
            let after = self.identity().await?;
            if after != before {
                self.guard.lock().accepted = None;
                Box::pin(self.look()).await?;
            }
            // A collection that was missing is one that the write itself has made.
            if after == before || before == Identity::NoCollection {
                let written = outcome?;
                Box::pin(self.keep_mark(&after)).await?;
                return Ok(written);
            }
        }
        let message = format!("{}: the collection is being replaced", self.config().url());
        Err(Error::new(ErrorKind::Unavailable, message))
    }

    pub(super) async fn history_now(&self) -> Result<History> {
        if !self.config().is_guarded() {
            return Ok(History::Unguarded);
        }
        self.judge(&self.identity().await?).await
    }

    pub(super) async fn renew(&self) -> Result<()> {
        match self.identity().await? {
            Identity::Uuid(uuid) if self.config().is_guarded() => {
                self.write_mark(self.shape.mark(&uuid, true), true).await
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn age_of_mark(&self) -> Result<Option<Duration>> {
        let time =
            self.find_mark().await?.and_then(|mark| mark.get_datetime(TIME_FIELD).ok().copied());
        Ok(time.and_then(|time| SystemTime::now().duration_since(time.to_system_time()).ok()))
    }

    /// Fails if the store has stopped.
    async fn look(&self) -> Result<Identity> {
        let identity = self.identity().await?;
        self.judge(&identity).await?.check()?;
        self.guard.lock().accepted = Some(identity.clone());
        Ok(identity)
    }

    /// Makes the mark, or now and then gives it the present time. That follows a write, since only
    /// a write shows the collection to be one of counters.
    async fn keep_mark(&self, identity: &Identity) -> Result<()> {
        let Identity::Uuid(uuid) = identity else { return Ok(()) };
        let has_seen_mark = {
            let mut state = self.guard.lock();
            let may_write = state.has_seen_mark
                || (self.config().marks_by_itself() && !state.has_failed_to_mark);
            if !may_write || state.kept_at.is_some_and(|at| at.elapsed() < LOOK_INTERVAL) {
                return Ok(());
            }
            state.kept_at = Some(Instant::now());
            state.has_seen_mark
        };
        match self.write_mark(self.shape.mark(uuid, false), !has_seen_mark).await {
            // A restore that is under way may have brought a mark of its own.
            Ok(()) if !has_seen_mark => {
                self.guard.lock().accepted = None;
                self.look().await?;
            }
            Err(error) if !has_seen_mark && !error.is_retryable() => {
                self.guard.lock().has_failed_to_mark = true;
                warn_of_no_mark(self.config(), &error);
            }
            // The write itself is good, and a later one tries again.
            _ => {}
        }
        Ok(())
    }

    async fn find_mark(&self) -> Result<Option<Document>> {
        let filter = doc! { &self.shape.key_field: MARK_NAME };
        Ok(self.find(filter, FindOptions::default()).await?.pop())
    }

    async fn judge(&self, identity: &Identity) -> Result<History> {
        if *identity == Identity::Hidden {
            return Ok(History::Unguarded);
        }
        // This is read first, since another call may make the mark just after we have missed it.
        let expects_mark = self.guard.lock().has_seen_mark;
        let mark = self.find_mark().await?;
        let marked = mark.as_ref().and_then(|mark| mark.get_str(UUID_FIELD).ok());
        self.guard.lock().has_seen_mark |= marked.is_some();
        Ok(match (marked, identity) {
            (Some(marked), Identity::Uuid(uuid)) if marked != uuid => History::Changed(format!(
                "the collection was restored or copied (its UUID is {uuid}, and the mark has {marked})"
            )),
            (Some(_), _) => History::Intact,
            (None, _) if expects_mark => mark_is_gone(),
            (None, _) => History::Unmarked,
        })
    }

    async fn identity(&self) -> Result<Identity> {
        Ok(match if_allowed(specification(&self.mongo).await)? {
            None => Identity::Hidden,
            Some(None) => Identity::NoCollection,
            Some(Some(collection)) => match collection.info.uuid {
                Some(uuid) => Identity::Uuid(hex::encode(uuid.bytes)),
                None => Identity::Hidden,
            },
        })
    }

    async fn write_mark(&self, update: RawBson, may_insert: bool) -> Result<()> {
        let filter = self.shape.filter(MARK_NAME);
        let write = Write { filter, update, may_insert, overrides_collation: self.may_be_collated };
        match write.run(&self.mongo, self.lock_limit()).await? {
            Before::Locked => Err(self.config().timeout_error(self.lock_limit())),
            _ => Ok(()),
        }
    }
}

impl Guard {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
