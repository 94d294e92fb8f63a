use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::{runtime::Handle, time::Instant};

use crate::{Key, buffer::Buffer};

/// Whatever owns a key's buffer.
pub(crate) trait Owner: Send + Sync + 'static {
    fn buffer(&self) -> &Buffer;
}

/// One key's refill, from when it is first needed until nothing more is.
pub(super) struct Job {
    pub key: Key,
    /// Weak, so that a key which nobody holds any more is dropped with its work.
    owner: Weak<dyn Owner>,
    /// The key's runtime, as of when the job began.
    pub runtime: Handle,
    /// How long the key's callers wait.
    pub timeout: Duration,
    pub queued_at: Instant,
}

impl Job {
    pub fn new<O: Owner>(owner: &Arc<O>, runtime: &Handle) -> Self {
        let buffer = owner.buffer();
        Self {
            key: buffer.key.clone(),
            owner: Arc::<O>::downgrade(owner),
            runtime: runtime.clone(),
            timeout: buffer.settings().timeout,
            queued_at: Instant::now(),
        }
    }

    pub fn is_wanted(&self) -> bool {
        self.owner.strong_count() > 0
    }

    /// Whether its callers may well leave before a turn that starts now has ended.
    pub fn is_late(&self, now: Instant) -> bool {
        now > self.queued_at + self.timeout / 2
    }

    /// `None` if the key is gone.
    pub fn with_buffer<T>(&self, action: impl FnOnce(&Buffer) -> T) -> Option<T> {
        self.owner.upgrade().map(|owner| action(owner.buffer()))
    }
}
