//! Calls that go to the store past the allocator's dispatcher. Only a few run at once, so that
//! none waits for a connection with its deadline running.

use std::{sync::Arc, time::Duration};

use leaf_core::{Allocator, Error, ErrorKind, Result, backend::SegmentStore};
use tokio::{sync::Semaphore, time::timeout};

/// Lets a call's own deadline come first, since its error names the cause.
const GRACE: Duration = Duration::from_millis(100);

pub(super) type Store = Arc<dyn SegmentStore>;

pub(super) struct Turns {
    /// Listings and audits, which need no more than the connection that the dispatcher leaves free.
    pub operator: Lane,
    /// Remote allocators' calls, which wait for no lock.
    pub client: Lane,
    /// Their reservations that may wait for a lock, and so must not take every turn.
    pub patient: Lane,
}

pub(super) struct Lane {
    store: Store,
    turns: Arc<Semaphore>,
    patience: Duration,
}

impl Turns {
    pub fn new(allocator: &Allocator, timeout: Duration) -> Self {
        let (store, patience) = (allocator.store(), timeout + GRACE);
        let lane = |turns: usize| Lane {
            store: Arc::clone(store),
            turns: Semaphore::new(turns).into(),
            patience,
        };
        let calls = store.limits().max_calls();
        Self {
            operator: lane(1),
            client: lane((2 * calls).div_ceil(3)),
            patient: lane(calls.div_ceil(3)),
        }
    }
}

impl Lane {
    pub fn is_free(&self) -> bool {
        self.turns.available_permits() > 0
    }

    pub async fn run<T, F>(&self, call: impl FnOnce(Store) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let in_turn = async {
            let turn = Arc::clone(&self.turns).acquire_owned().await;
            let call = call(Arc::clone(&self.store));
            // A store without a timeout of its own could keep the turn for good.
            let limit =
                if self.store.limits().has_own_timeout() { Duration::MAX } else { self.patience };
            // As a task, because a client who hangs up would otherwise cost a store connection.
            tokio::spawn(async move { (timeout(limit, call).await, turn).0 }).await.ok()?.ok()
        };
        let busy = || Error::new(ErrorKind::Unavailable, "the store is away, or too busy to ask");
        timeout(self.patience, in_turn).await.ok().flatten().ok_or_else(busy)?
    }
}
