//! What the backends' history guards have in common.

use std::time::Duration;

use leaf_core::{
    Error,
    backend::{Config, History},
};

/// The name under which a store keeps its mark among its counters.
///
/// The space at its end keeps it from being a key. So no release of Leaf lists it, changes it as a
/// counter, or copies it to another store.
///
/// ```
/// assert!(leaf_core::Key::new(leaf_driver::MARK_NAME).is_err());
/// ```
pub const MARK_NAME: &str = "~leaf/history ";

/// How often a process that writes checks whether the mark still describes the replicas.
pub const LOOK_INTERVAL: Duration = Duration::from_secs(10);

/// The history of a store whose mark this process has seen, and now misses.
///
/// ```
/// assert!(leaf_driver::mark_is_gone().check().is_err());
/// ```
pub fn mark_is_gone() -> History {
    History::Changed("its mark is gone, as after the restore of an older backup".to_owned())
}

/// Logs that the store goes on unguarded, because making its mark met this error.
pub fn warn_of_no_mark(config: &Config, error: &Error) {
    tracing::warn!(
        target: "leaf_core::audit",
        store = %config.url(),
        "at risk: this user cannot make the mark of history, so a restore or a failover would go \
         unnoticed: run `leaf recover --nothing-lost --yes` once as a user who may insert ({error})"
    );
}
