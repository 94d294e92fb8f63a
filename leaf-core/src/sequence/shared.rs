use std::sync::Arc;

use tokio::runtime::Handle;

use crate::{
    backend::SegmentStore,
    buffer::{Buffer, FollowUp},
    dispatch,
};

/// One open key, which all of its handles share.
pub(crate) struct Shared {
    pub buffer: Buffer,
    pub store: Arc<dyn SegmentStore>,
    /// Where refills run: the runtime that opened the key.
    pub runtime: Handle,
}

impl Shared {
    /// Does the caller's part, and says whether it should also yield.
    pub fn follow_up(self: &Arc<Self>, follow_up: FollowUp) -> bool {
        if let Some(permit) = follow_up.spawn {
            dispatch::spawn(self, &self.store, &self.runtime, permit);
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

impl AsRef<Buffer> for Shared {
    fn as_ref(&self) -> &Buffer {
        &self.buffer
    }
}
