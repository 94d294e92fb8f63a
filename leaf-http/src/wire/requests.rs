//! What a client sends.

use std::num::NonZeroU64;

use leaf_core::{Key, backend};
use serde::{Deserialize, Serialize};

use super::text::Text;

/// The most keys in one request.
pub const MAX_KEYS: usize = 500;

/// The body of `/v1/store/reserve`.
#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "StoreReserve"))]
#[serde(deny_unknown_fields)]
pub struct Reserve {
    /// A request for each key.
    #[cfg_attr(feature = "schemars", schemars(length(max = MAX_KEYS)))]
    pub requests: Vec<Request>,
    /// Whether the client would rather wait for a locked key than be told that it is busy.
    #[serde(default)]
    pub wait: bool,
}

/// A request for a range of one key.
#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "StoreRequest"))]
#[serde(deny_unknown_fields)]
pub struct Request {
    key: Text<Key>,
    size: Text<NonZeroU64>,
    floor: Option<Text<i64>>,
    ceiling: Option<Text<i64>>,
    /// Whether it passes a store that has stopped. That takes the right `admin`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    ignores_history: bool,
}

impl From<&backend::Request> for Request {
    fn from(request: &backend::Request) -> Self {
        Self {
            key: Text(request.key().clone()),
            size: Text(NonZeroU64::new(request.size()).unwrap_or(NonZeroU64::MIN)),
            floor: Some(Text(request.floor())),
            ceiling: Some(Text(request.ceiling())),
            ignores_history: request.ignores_history(),
        }
    }
}

impl From<Request> for backend::Request {
    fn from(Request { key, size, floor, ceiling, ignores_history }: Request) -> Self {
        let request = Self::new(key.0, size.0.get())
            .with_floor(floor.map_or(0, |floor| floor.0))
            .with_ceiling(ceiling.map_or(i64::MAX, |ceiling| ceiling.0));
        if ignores_history { request.ignoring_history() } else { request }
    }
}

/// The body of `/v1/store/get`.
#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "StoreGet"))]
#[serde(deny_unknown_fields)]
pub struct Get {
    /// The keys whose counters to read.
    #[cfg_attr(feature = "schemars", schemars(length(max = MAX_KEYS)))]
    pub keys: Vec<Text<Key>>,
}

/// The body of `/v1/store/create`.
#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "StoreCreate"))]
#[serde(deny_unknown_fields)]
pub struct Create {
    /// The keys to create, unless they exist.
    #[cfg_attr(feature = "schemars", schemars(length(max = MAX_KEYS)))]
    pub keys: Vec<NewKey>,
}

/// A key to create, and how it starts.
#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "StoreNewKey"))]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    key: Text<Key>,
    first_id: Text<i64>,
    #[cfg_attr(feature = "schemars", schemars(range(min = 1, max = leaf_core::MAX_BATCH)))]
    step: i64,
    description: Option<String>,
    /// Whether it passes a store that has stopped. That takes the right `admin`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    ignores_history: bool,
}

impl From<&(Key, leaf_core::NewKey)> for NewKey {
    fn from((key, new): &(Key, leaf_core::NewKey)) -> Self {
        Self {
            key: Text(key.clone()),
            first_id: Text(new.first_id()),
            step: new.step(),
            description: new.description().map(str::to_owned),
            ignores_history: new.ignores_history(),
        }
    }
}

impl From<NewKey> for (Key, leaf_core::NewKey) {
    fn from(NewKey { key, first_id, step, description, ignores_history }: NewKey) -> Self {
        let mut new = leaf_core::NewKey::default().with_first_id(first_id.0).with_step(step);
        if let Some(description) = description {
            new = new.with_description(description);
        }
        (key.0, if ignores_history { new.ignoring_history() } else { new })
    }
}

/// The body of `/v1/store/update`.
#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "StoreUpdate"))]
#[serde(deny_unknown_fields)]
pub struct Update {
    key: Text<Key>,
    next_id: Option<Text<i64>>,
    #[cfg_attr(feature = "schemars", schemars(range(min = 1, max = leaf_core::MAX_BATCH)))]
    step: Option<i64>,
}

impl From<(&Key, &backend::Change)> for Update {
    fn from((key, change): (&Key, &backend::Change)) -> Self {
        Self { key: Text(key.clone()), next_id: change.next_id().map(Text), step: change.step() }
    }
}

impl From<Update> for (Key, backend::Change) {
    fn from(Update { key, next_id, step }: Update) -> Self {
        let mut change = backend::Change::default();
        if let Some(Text(next_id)) = next_id {
            change = change.with_next_id(next_id);
        }
        if let Some(step) = step {
            change = change.with_step(step);
        }
        (key.0, change)
    }
}

/// The body of `/v1/store/list`.
#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "StoreList"))]
#[serde(deny_unknown_fields)]
pub struct List {
    /// From the page before.
    pub cursor: Option<String>,
    /// The most keys on the page.
    #[cfg_attr(feature = "schemars", schemars(range(min = 1, max = 10_000)))]
    pub limit: usize,
}

/// The body of a route that needs no input, such as `/v1/store/audit`.
#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "StoreNothing"))]
#[serde(deny_unknown_fields)]
pub struct Nothing {}
