//! An open key's hold on its allocator's queue, and the runtime on which its refills run.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::{runtime::Handle, sync::watch};

use crate::{Result, background::has_ended, queue::StoreQueue};

/// What the keys of one allocator share.
pub(crate) struct Links {
    pub queue: StoreQueue,
    /// Every key holds a receiver, so this is closed while there are no keys.
    pub keys: watch::Sender<()>,
    /// Called when a key moves to another runtime, because its own has ended.
    pub on_move: Box<dyn Fn(&Handle) + Send + Sync>,
}

pub(crate) struct Link {
    links: Arc<Links>,
    runtime: Mutex<Handle>,
    _counted: watch::Receiver<()>,
}

impl Link {
    /// Links a key that is being opened, on the runtime that was named or else the current one.
    pub fn new(links: &Arc<Links>) -> Result<Self> {
        Ok(Self {
            links: Arc::clone(links),
            runtime: Mutex::new(links.queue.runtime()?),
            _counted: links.keys.subscribe(),
        })
    }

    pub fn queue(&self) -> &StoreQueue {
        &self.links.queue
    }

    pub fn runtime(&self) -> Handle {
        self.lock().clone()
    }

    /// Moves to the caller's runtime if the key's own has ended. It never moves sooner, because
    /// the caller's may be one that is driven only now and then.
    pub fn move_if_runtime_ended(&self) {
        let Ok(current) = Handle::try_current() else { return };
        let own = self.runtime();
        if current.id() != own.id() && has_ended(&own) {
            *self.lock() = current.clone();
            (self.links.on_move)(&current);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Handle> {
        self.runtime.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
