//! The calls that are about no one key, which operators and monitors make.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::sync::oneshot;

use super::{StoreQueue, batch::guarded};
use crate::{
    Error, ErrorKind, Result,
    backend::{Audit, Change, History, Neighbour, Page, PageRequest, SegmentStore},
};

/// How many keys [`StoreQueue::try_writing`] chooses among.
const WRITE_CANDIDATES: usize = 16;

impl StoreQueue {
    /// Reads a page of counters.
    ///
    /// # Errors
    /// As [`SegmentStore::list`].
    pub async fn list(&self, request: &PageRequest) -> Result<Page> {
        let request = request.clone();
        self.on_spare_connection(|store| async move { store.list(&request).await }).await
    }

    /// Reads the whole store, in pages as large as it allows.
    ///
    /// # Errors
    /// As [`SegmentStore::list`].
    pub async fn for_each_page(&self, mut visit: impl FnMut(&Page)) -> Result<()> {
        let mut next = Some(PageRequest::default().with_limit(usize::MAX));
        while let Some(request) = next {
            let page = self.list(&request).await?;
            visit(&page);
            next = page.cursor().map(|cursor| request.with_cursor(cursor));
        }
        Ok(())
    }

    /// Reports on the settings that durability rests on.
    ///
    /// # Errors
    /// The store's failure.
    pub async fn audit(&self) -> Result<Audit> {
        self.on_spare_connection(|store| async move { store.audit().await }).await
    }

    /// Looks through the database for other allocators' counters.
    ///
    /// # Errors
    /// The store's failure.
    pub async fn neighbours(&self) -> Result<Vec<Neighbour>> {
        self.on_spare_connection(|store| async move { store.neighbours().await }).await
    }

    /// Finds out whether the store has stopped because it was set back.
    ///
    /// # Errors
    /// The store's failure.
    pub async fn history(&self) -> Result<History> {
        self.on_spare_connection(|store| async move { store.history().await }).await
    }

    /// As [`SegmentStore::renew_mark`].
    ///
    /// # Errors
    /// The store's failure.
    pub async fn renew_mark(&self) -> Result<()> {
        self.on_spare_connection(|store| async move { store.renew_mark().await }).await
    }

    /// As [`SegmentStore::time_since_last_write`].
    ///
    /// # Errors
    /// The store's failure.
    pub async fn time_since_last_write(&self) -> Result<Option<Duration>> {
        self.on_spare_connection(|store| async move { store.time_since_last_write().await }).await
    }

    /// Finds out whether the store takes writes, which a replica or a full disk does not, though
    /// it answers. The write changes nothing, and is made only if the store has a key.
    ///
    /// # Errors
    /// The store's, if it is away or cannot write. A user who may not list or write is no error.
    pub async fn try_writing(&self) -> Result<()> {
        // Another key each time, so that one locked row cannot fail every try.
        static TRIES: AtomicUsize = AtomicUsize::new(0);
        let write = async {
            let page = self.list(&PageRequest::default().with_limit(WRITE_CANDIDATES)).await?;
            let position = TRIES.fetch_add(1, Relaxed) % WRITE_CANDIDATES;
            if let Some(counter) = page.counters().iter().cycle().nth(position) {
                self.update(counter.key(), &Change::default()).await?;
            }
            Ok::<(), Error>(())
        };
        match write.await {
            Err(error) if error.blames_the_store() && error.is_retryable() => Err(error),
            _ => Ok(()),
        }
    }

    /// The call is a task of its own, because a caller who left would otherwise cost a connection.
    async fn on_spare_connection<T, F>(
        &self,
        call: impl FnOnce(Arc<dyn SegmentStore>) -> F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let runtime = self.runtime()?;
        let shared = Arc::clone(&self.shared);
        let call = guarded(shared.call_timeout(self.timeout), call(Arc::clone(&shared.store)));
        let (reply, answer) = oneshot::channel();
        runtime.spawn(async move {
            let _permit = shared.spare_connection.acquire().await;
            if !reply.is_closed() {
                let _ = reply.send(call.await);
            }
        });
        let too_late = || {
            let message = format!("waited {:?}: the store is away, or too busy", self.timeout);
            Error::new(ErrorKind::TimedOut, message)
        };
        self.until_deadline(answer).await.ok_or_else(too_late)?
    }
}
