//! An error that keeps its kind and its facts across the wire.

use leaf_core::{ErrorKind, Key};
use serde::{Deserialize, Serialize};

use super::text::Text;

/// Where a kind has several codes, the first is the one that is sent for it.
const CODES: [(&str, ErrorKind); 12] = [
    ("unknown_key", ErrorKind::UnknownKey),
    ("invalid_input", ErrorKind::InvalidInput),
    ("exhausted", ErrorKind::Exhausted),
    ("timed_out", ErrorKind::TimedOut),
    ("unavailable", ErrorKind::Unavailable),
    ("counter_moved_back", ErrorKind::CounterMovedBack),
    ("unsafe_store", ErrorKind::UnsafeStore),
    ("denied", ErrorKind::Denied),
    ("invalid_data", ErrorKind::InvalidData),
    ("unauthorized", ErrorKind::Denied),
    ("forbidden", ErrorKind::Denied),
    ("too_large", ErrorKind::InvalidInput),
];
const BUSY: &str = "busy";

/// The body of a response that failed.
#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "StoreRefusal"))]
pub struct Refusal {
    /// Why it failed.
    pub error: Error,
}

/// An error, with the facts that a remote allocator acts on.
#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "StoreError"))]
pub struct Error {
    /// The kind of error, such as `unknown_key`.
    pub code: String,
    message: String,
    key: Option<Text<Key>>,
    ids_at_risk: Option<[Text<i64>; 2]>,
}

impl From<leaf_core::Error> for Error {
    fn from(error: leaf_core::Error) -> Self {
        let code = CODES
            .iter()
            .find(|(_, kind)| *kind == error.kind())
            .map_or("unavailable", |(code, _)| code);
        Self {
            code: if error.is_busy() { BUSY } else { code }.to_owned(),
            message: error.to_string(),
            key: error.key().and_then(|key| key.parse().ok()).map(Text),
            ids_at_risk: error.ids_at_risk().map(|ids| [Text(ids.start), Text(ids.end)]),
        }
    }
}

impl Error {
    /// The error as the client reports it, for the service at `url`.
    #[cfg(feature = "client")]
    pub(crate) fn rebuild(self, url: &leaf_core::backend::StoreUrl) -> leaf_core::Error {
        let kind = CODES
            .iter()
            .find(|(code, _)| *code == self.code)
            .map_or(ErrorKind::Unavailable, |(_, kind)| *kind);
        let plain = leaf_core::Error::new(kind, format!("{url}: {}", self.message));
        let Some(Text(key)) = self.key else { return plain };
        match self.ids_at_risk {
            _ if self.code == BUSY => leaf_core::Error::busy(&key),
            Some([found, mark]) => leaf_core::Error::moved_back(&key, found.0, mark.0),
            None => plain.with_key(&key),
        }
    }
}
