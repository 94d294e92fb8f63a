//! The right to run a statement.
//!
//! Closing a connection does not stop its statement: a server process that waits for a lock or a
//! standby never notices. If each retry opened another, we would use up the server's connections.
//! So a statement that we gave up on keeps its slot until the server is seen to have ended it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::{Semaphore, SemaphorePermit};

pub(crate) struct Slots {
    free: Semaphore,
    /// The sessions of the statements that were given up on.
    abandoned: Mutex<Vec<u64>>,
}

pub(crate) struct Slot<'a> {
    slots: &'a Slots,
    permit: Option<SemaphorePermit<'a>>,
    /// The session of a statement that has been sent and not answered.
    pub running: Option<u64>,
}

impl Slots {
    pub fn new(count: usize) -> Self {
        Self { free: Semaphore::new(count), abandoned: Mutex::default() }
    }

    pub async fn acquire(&self) -> Slot<'_> {
        Slot { slots: self, permit: self.free.acquire().await.ok(), running: None }
    }

    pub fn are_all_taken(&self) -> bool {
        self.free.available_permits() == 0
    }

    pub fn abandoned(&self) -> Vec<u64> {
        self.lock().clone()
    }

    /// Frees the slots of the abandoned statements that `has_ended` picks.
    pub fn reclaim(&self, has_ended: impl Fn(u64) -> bool) {
        let ended = self.lock().extract_if(.., |session| has_ended(*session)).count();
        self.free.add_permits(ended);
    }

    fn lock(&self) -> MutexGuard<'_, Vec<u64>> {
        self.abandoned.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        if let Some(session) = self.running
            && let Some(permit) = self.permit.take()
        {
            permit.forget();
            self.slots.lock().push(session);
        }
    }
}
