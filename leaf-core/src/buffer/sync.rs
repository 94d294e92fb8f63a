//! The primitives that the buffer is built on. Unit tests swap in loom's, so the code that loom
//! explores is the code that ships.

#[cfg(test)]
pub(super) use loom::sync::{Mutex, MutexGuard, atomic::AtomicU64};
#[cfg(not(test))]
pub(super) use std::sync::{Mutex, MutexGuard, atomic::AtomicU64};

use tokio::time::Instant;

#[cfg(not(test))]
pub(super) fn now() -> Instant {
    Instant::now()
}

/// Loom replays schedules, so no branch may depend on a moving clock.
#[cfg(test)]
pub(super) fn now() -> Instant {
    static START: std::sync::LazyLock<Instant> = std::sync::LazyLock::new(Instant::now);
    *START
}
