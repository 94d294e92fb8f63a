use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use leaf_core::Key;
use leaf_driver::Memo;

/// The steps that let a reservation be one prepared `UPDATE`, until the table proves unfit for that.
#[derive(Default)]
pub(crate) struct Shortcut {
    pub steps: Memo<Option<i64>>,
    is_closed: AtomicBool,
}

impl Shortcut {
    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
    }

    pub fn step(&self, key: &Key) -> Option<Option<i64>> {
        self.steps.get(key).filter(|_| !self.is_closed.load(Relaxed))
    }
}
