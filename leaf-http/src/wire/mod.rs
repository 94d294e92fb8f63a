//! The JSON of the routes under `/v1/store`, which the service shares. The JSON is stable, and
//! these types are not.
//!
//! A request refuses fields that it does not know, since one might narrow what may be reserved.

#![allow(missing_docs, missing_debug_implementations)]

mod error;

use std::{fmt::Display, str::FromStr};

use leaf_core::{Key, backend};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub use self::error::{Error, Refusal};

/// The most keys in one request.
pub const MAX_KEYS: usize = 500;

/// A key, or a number that JavaScript would round, as a string.
pub struct Text<T>(pub T);

impl<T: Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(de::Error::custom)
    }
}

#[derive(Deserialize, Serialize)]
pub struct Results<T> {
    pub results: Vec<Outcome<T>>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome<T> {
    Ok(T),
    Error(Error),
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Keys<T> {
    pub keys: Vec<T>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Reserve {
    pub requests: Vec<Request>,
    /// Whether a lone request waits for a key that another client has locked.
    #[serde(default)]
    pub wait: bool,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    key: Text<Key>,
    size: Text<std::num::NonZeroU64>,
    floor: Option<Text<i64>>,
    ceiling: Option<Text<i64>>,
}

impl From<&backend::Request> for Request {
    fn from(request: &backend::Request) -> Self {
        Self {
            key: Text(request.key().clone()),
            size: Text(std::num::NonZeroU64::MIN.saturating_add(request.size() - 1)),
            floor: Some(Text(request.floor())),
            ceiling: Some(Text(request.ceiling())),
        }
    }
}

impl From<Request> for backend::Request {
    fn from(Request { key, size, floor, ceiling }: Request) -> Self {
        Self::new(key.0, size.0.get())
            .with_floor(floor.map_or(0, |floor| floor.0))
            .with_ceiling(ceiling.map_or(i64::MAX, |ceiling| ceiling.0))
    }
}

#[derive(Deserialize, Serialize)]
#[serde(untagged)]
pub enum Reservation {
    Granted { start: Text<i64>, end: Text<i64>, step: Option<i64> },
    Short { left: Text<u64> },
}

impl From<backend::Reservation> for Reservation {
    fn from(answer: backend::Reservation) -> Self {
        match answer.range() {
            Some(ids) => {
                Self::Granted { start: Text(ids.start), end: Text(ids.end), step: answer.step() }
            }
            None => Self::Short { left: Text(answer.left()) },
        }
    }
}

impl From<Reservation> for backend::Reservation {
    fn from(answer: Reservation) -> Self {
        match answer {
            Reservation::Granted { start, end, step } => {
                Self::granted(start.0..end.0).with_step(step)
            }
            Reservation::Short { left } => Self::short(left.0),
        }
    }
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    key: Text<Key>,
    first_id: Text<i64>,
    step: i64,
    description: Option<String>,
}

impl From<&(Key, leaf_core::NewKey)> for NewKey {
    fn from((key, new): &(Key, leaf_core::NewKey)) -> Self {
        let description = new.description().map(str::to_owned);
        Self {
            key: Text(key.clone()),
            first_id: Text(new.first_id()),
            step: new.step(),
            description,
        }
    }
}

impl From<NewKey> for (Key, leaf_core::NewKey) {
    fn from(NewKey { key, first_id, step, description }: NewKey) -> Self {
        let new = leaf_core::NewKey::default().with_first_id(first_id.0).with_step(step);
        (key.0, description.into_iter().fold(new, leaf_core::NewKey::with_description))
    }
}

#[derive(Deserialize, Serialize)]
pub struct Counter {
    key: Text<Key>,
    next_id: Text<i64>,
    ceiling: Text<i64>,
    step: Option<i64>,
    description: Option<String>,
}

impl From<backend::Counter> for Counter {
    fn from(counter: backend::Counter) -> Self {
        Self {
            key: Text(counter.key().clone()),
            next_id: Text(counter.next_id()),
            ceiling: Text(counter.ceiling()),
            step: counter.step(),
            description: counter.description().map(str::to_owned),
        }
    }
}

impl From<Counter> for backend::Counter {
    fn from(Counter { key, next_id, ceiling, step, description }: Counter) -> Self {
        Self::new(key.0, next_id.0)
            .with_ceiling(ceiling.0)
            .with_step(step)
            .with_description(description)
    }
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Update {
    pub key: Text<Key>,
    next_id: Option<Text<i64>>,
    step: Option<i64>,
}

impl Update {
    pub fn new(key: &Key, change: &backend::Change) -> Self {
        Self { key: Text(key.clone()), next_id: change.next_id().map(Text), step: change.step() }
    }

    pub fn change(&self) -> backend::Change {
        let change =
            self.step.into_iter().fold(backend::Change::default(), backend::Change::with_step);
        self.next_id.iter().fold(change, |change, next_id| change.with_next_id(next_id.0))
    }
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct List {
    pub cursor: Option<String>,
    pub limit: usize,
}

#[derive(Deserialize, Serialize)]
pub struct Page {
    pub counters: Vec<Counter>,
    pub unreadable: Vec<Unreadable>,
    pub cursor: Option<String>,
}

#[derive(Deserialize, Serialize)]
pub struct Unreadable {
    pub key: Text<Key>,
    pub message: String,
}

impl From<&(Key, String)> for Unreadable {
    fn from((key, message): &(Key, String)) -> Self {
        Self { key: Text(key.clone()), message: message.clone() }
    }
}

#[derive(Deserialize, Serialize)]
pub struct Audit {
    server: String,
    findings: Vec<Finding>,
}

#[derive(Deserialize, Serialize)]
struct Finding {
    safety: String,
    fact: String,
    remedy: Option<String>,
}

impl From<backend::Audit> for Audit {
    fn from(audit: backend::Audit) -> Self {
        let finding = |it: &backend::Finding| Finding {
            safety: it.safety().to_string(),
            fact: it.fact().to_owned(),
            remedy: it.remedy().map(str::to_owned),
        };
        Self {
            server: audit.server().to_owned(),
            findings: audit.findings().iter().map(finding).collect(),
        }
    }
}

impl From<Audit> for backend::Audit {
    fn from(audit: Audit) -> Self {
        let finding = |Finding { safety, fact, remedy }: Finding| match (
            &*safety,
            remedy.unwrap_or_default(),
        ) {
            ("safe", _) => backend::Finding::safe(fact),
            ("unsafe", remedy) => backend::Finding::unsafe_because(fact, remedy),
            (_, remedy) => backend::Finding::at_risk(fact, remedy),
        };
        Self::new(format!("{}, through a Leaf service", audit.server))
            .with_all(audit.findings.into_iter().map(finding))
    }
}
