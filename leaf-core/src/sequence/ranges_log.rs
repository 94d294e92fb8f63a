//! The record of who reserved what, which outlives a store that loses writes.

use std::sync::LazyLock;

use crate::{Key, backend::Reservation};

static HOST: LazyLock<String> =
    LazyLock::new(|| gethostname::gethostname().to_string_lossy().into_owned());

pub(super) fn log_reservation(key: &Key, answer: &Reservation) {
    let Some(range) = answer.range() else { return };
    tracing::info!(
        target: "leaf_core::ranges",
        key = key.as_str(),
        start = range.start,
        end = range.end,
        host = HOST.as_str(),
        pid = std::process::id(),
        "reserved a range"
    );
    if let Some(step @ ..1) = answer.step() {
        tracing::warn!(key = key.as_str(), step, "ignoring a stored step below 1");
    }
}
