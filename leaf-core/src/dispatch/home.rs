//! The runtime on which a key's refills run.

use std::sync::{Mutex, MutexGuard, PoisonError};

use futures_util::FutureExt;
use tokio::{runtime::Handle, task::coop::unconstrained};

pub(super) struct Home(Mutex<Handle>);

impl Home {
    pub fn new(runtime: Handle) -> Self {
        Self(Mutex::new(runtime))
    }

    pub fn get(&self) -> Handle {
        self.lock().clone()
    }

    /// Moves to the caller's runtime if this one has ended, and gives that.
    ///
    /// Never sooner: the caller's may be one that is driven only now and then.
    pub fn move_if_ended(&self) -> Option<Handle> {
        let (current, home) = (Handle::try_current().ok()?, self.get());
        (current.id() != home.id() && has_ended(&home)).then(|| {
            *self.lock() = current.clone();
            current
        })
    }

    fn lock(&self) -> MutexGuard<'_, Handle> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Tokio does not say, but a runtime that has shut down cancels a new task at once.
pub(crate) fn has_ended(runtime: &Handle) -> bool {
    matches!(unconstrained(runtime.spawn(async {})).now_or_never(), Some(Err(_)))
}
