use std::sync::Arc;

use super::{link::Link, refill};
use crate::buffer::{Buffer, FollowUp};

/// One open key, which all of its handles share.
pub(crate) struct Shared {
    pub buffer: Buffer,
    pub link: Link,
    /// Set once the key is open.
    #[cfg(feature = "metrics")]
    pub reported: std::sync::OnceLock<Box<crate::reported::Reported>>,
}

/// A key that is closed between two reports must not take its last counts with it.
#[cfg(feature = "metrics")]
impl Drop for Shared {
    fn drop(&mut self) {
        if let Some(reported) = self.reported.get().filter(|_| !self.buffer.is_inherited()) {
            reported.catch_up(&self.buffer.stats());
        }
    }
}

impl Shared {
    /// Does the caller's part, and says whether it should also yield.
    pub fn follow_up(self: &Arc<Self>, follow_up: FollowUp) -> bool {
        if follow_up.should_start_refill {
            refill::start(self);
        }
        follow_up.should_yield
    }

    #[cold]
    pub fn pass_checkpoint(self: &Arc<Self>) -> bool {
        self.follow_up(self.buffer.pass_checkpoint())
    }

    #[cold]
    pub fn take_after_miss(self: &Arc<Self>) -> Option<i64> {
        let (id, follow_up) = self.buffer.take_after_miss();
        self.follow_up(follow_up);
        id
    }
}
