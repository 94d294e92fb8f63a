use leaf_core::{Key, backend::Counter};
use leaf_http::wire::Text;
use schemars::JsonSchema;
use serde::Serialize;

/// A counter as `GET /v1/keys` and `leaf list --json` show it.
///
/// ```
/// # use leaf_core::backend::Counter;
/// # use leaf_server::CounterJson;
/// let counter = CounterJson::from(&Counter::new("orders".parse()?, 1001));
/// let json = r#"{"key":"orders","next_id":"1001","step":null,"description":null}"#;
/// assert_eq!(serde_json::to_string(&counter)?, json);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, JsonSchema, Serialize)]
#[schemars(description = "A counter")]
pub struct CounterJson {
    key: Text<Key>,
    next_id: Text<i64>,
    step: Option<i64>,
    description: Option<String>,
    /// Present only if the key has been retired.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    retired: bool,
}

impl From<&Counter> for CounterJson {
    fn from(counter: &Counter) -> Self {
        Self {
            key: Text(counter.key().clone()),
            next_id: Text(counter.next_id()),
            step: counter.step(),
            description: counter.description().map(str::to_owned),
            retired: counter.is_retired(),
        }
    }
}
