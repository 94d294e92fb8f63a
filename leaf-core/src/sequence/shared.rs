use std::sync::Arc;

use crate::{
    buffer::{Buffer, FollowUp},
    dispatch::{Link, Owner},
};

/// One open key, which all of its handles share.
pub(crate) struct Shared {
    pub buffer: Buffer,
    pub link: Link,
}

impl Shared {
    /// Does the caller's part, and says whether it should also yield.
    pub fn follow_up(self: &Arc<Self>, follow_up: FollowUp) -> bool {
        if follow_up.should_start_refill {
            self.link.start_refill(self);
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

impl Owner for Shared {
    fn buffer(&self) -> &Buffer {
        &self.buffer
    }
}
