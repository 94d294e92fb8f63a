//! What the service says of its store's history.

use std::time::Duration;

use leaf_core::backend;
use serde::{Deserialize, Serialize};

use super::text::Text;

/// Whether the service's store was set back.
#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "StoreHistory"))]
pub struct History {
    /// `intact`, `changed`, `unmarked` or `unguarded`.
    state: String,
    /// What has changed, if something has.
    change: Option<String>,
}

impl From<backend::History> for History {
    fn from(history: backend::History) -> Self {
        let (state, change) = match history {
            backend::History::Intact => ("intact", None),
            backend::History::Changed(what) => ("changed", Some(what)),
            backend::History::Unmarked => ("unmarked", None),
            _ => ("unguarded", None),
        };
        Self { state: state.to_owned(), change }
    }
}

impl From<History> for backend::History {
    fn from(History { state, change }: History) -> Self {
        match state.as_str() {
            "intact" => Self::Intact,
            "changed" => Self::Changed(change.unwrap_or_default()),
            "unmarked" => Self::Unmarked,
            _ => Self::Unguarded,
        }
    }
}

/// How long ago the store's newest counter was written.
#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "StoreLastWrite"))]
pub struct LastWrite {
    /// Null if the store does not know.
    milliseconds_ago: Option<Text<u64>>,
}

impl From<Option<Duration>> for LastWrite {
    fn from(time: Option<Duration>) -> Self {
        Self { milliseconds_ago: time.and_then(|time| time.as_millis().try_into().ok()).map(Text) }
    }
}

impl From<LastWrite> for Option<Duration> {
    fn from(last: LastWrite) -> Self {
        last.milliseconds_ago.map(|time| Duration::from_millis(time.0))
    }
}
