//! What the service answers.

use leaf_core::{Key, backend};
use serde::{Deserialize, Serialize};

use super::{error::Error, text::Text};

/// The answer to a batch.
#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(inline))]
pub struct Results<T> {
    /// A result for each key, in the order of the request.
    pub results: Vec<Outcome<T>>,
}

/// The result for one key of a batch.
#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(inline))]
#[serde(rename_all = "lowercase")]
pub enum Outcome<T> {
    /// The key's answer.
    Ok(T),
    /// Why this key failed.
    Error(Error),
}

/// The whole range that was asked for, or how much room there is.
#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(
    feature = "schemars",
    derive(schemars::JsonSchema),
    schemars(rename = "StoreReservation")
)]
#[serde(untagged)]
pub enum Reservation {
    /// The range is reserved.
    Granted {
        /// Its first ID.
        start: Text<i64>,
        /// One above its last ID.
        end: Text<i64>,
        /// The key's stored step, if it has one.
        step: Option<i64>,
    },
    /// Nothing is reserved, because the range would pass the ceiling.
    Short {
        /// How many IDs are left.
        left: Text<u64>,
    },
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

/// A counter as its store has it.
#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "StoreCounter"))]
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

/// One page of a listing.
#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "StorePage"))]
pub struct Page {
    /// The counters that could be read.
    pub counters: Vec<Counter>,
    /// The keys that hold no usable counter.
    pub unreadable: Vec<Unreadable>,
    /// Leads to the next page, and is null on the last.
    pub cursor: Option<String>,
}

/// A key that holds no usable counter.
#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Unreadable {
    /// The key.
    pub key: Text<Key>,
    /// What is wrong with it.
    pub message: String,
}

impl From<&(Key, String)> for Unreadable {
    fn from((key, message): &(Key, String)) -> Self {
        Self { key: Text(key.clone()), message: message.clone() }
    }
}

/// How durable the service's store is.
#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "StoreAudit"))]
pub struct Audit {
    server: String,
    findings: Vec<Finding>,
}

#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(rename = "StoreFinding"))]
struct Finding {
    safety: String,
    fact: String,
    remedy: Option<String>,
}

impl From<backend::Audit> for Audit {
    fn from(audit: backend::Audit) -> Self {
        let findings = audit.findings().iter().map(|finding| Finding {
            safety: finding.safety().to_string(),
            fact: finding.fact().to_owned(),
            remedy: finding.remedy().map(str::to_owned),
        });
        Self { server: audit.server().to_owned(), findings: findings.collect() }
    }
}

impl From<Audit> for backend::Audit {
    fn from(audit: Audit) -> Self {
        let findings = audit.findings.into_iter().map(|Finding { safety, fact, remedy }| {
            let remedy = remedy.unwrap_or_default();
            match safety.as_str() {
                "safe" => backend::Finding::safe(fact),
                "unsafe" => backend::Finding::unsafe_because(fact, remedy),
                _ => backend::Finding::at_risk(fact, remedy),
            }
        });
        Self::new(format!("{}, through a Leaf service", audit.server)).with_all(findings)
    }
}
