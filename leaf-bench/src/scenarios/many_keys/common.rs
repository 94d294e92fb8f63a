//! What the parts of the scenario share.

use std::time::Duration;

use leaf_core::{Key, Result};

/// How far away the store is.
pub const DELAY: Duration = Duration::from_millis(20);
/// A caller who has retried for this long is not going to get through.
pub const PATIENCE: Duration = Duration::from_secs(600);

pub fn names(group: &str, count: usize) -> Result<Vec<Key>> {
    (0..count).map(|number| Key::new(format!("leaf_bench_{group}_{number}"))).collect()
}
