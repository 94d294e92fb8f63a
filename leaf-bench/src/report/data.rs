//! The figures of a run, in the shape of its JSON.

use leaf_core::backend::Audit;
use serde::Serialize;
use serde_json::Value;

use super::machine;
use crate::{
    plan::{Plan, RATE},
    scenarios::{contention, ids, many_keys, outage, overhead, reservations, tail, waste},
};

#[derive(Debug, Serialize)]
pub(crate) struct Data {
    pub machine: String,
    pub duration_seconds: f64,
    pub repeats: u32,
    pub ids_per_second: u32,
    pub outage_seconds: f64,
    pub stores: Vec<Measured>,
    pub not_started: Vec<Absent>,
    pub failed: Vec<Absent>,
    /// An earlier run's JSON.
    #[serde(skip)]
    pub baseline: Option<Value>,
}

impl Data {
    pub fn new(plan: &Plan) -> Self {
        Self {
            machine: machine::describe(),
            duration_seconds: plan.duration.as_secs_f64(),
            repeats: plan.repeats,
            ids_per_second: RATE,
            outage_seconds: outage::length(plan).as_secs_f64(),
            stores: Vec::new(),
            not_started: Vec::new(),
            failed: Vec::new(),
            baseline: None,
        }
    }
}

/// A store that has no figures.
#[derive(Debug, Serialize)]
pub(crate) struct Absent {
    pub name: String,
    pub why: String,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Measured {
    pub name: String,
    pub server: String,
    pub safety: String,
    pub durability: Vec<String>,
    pub uses_proxy: bool,
    pub ids_checked: u64,
    pub reservations: Vec<reservations::Row>,
    pub overhead: Option<overhead::Row>,
    pub ids: Vec<ids::Row>,
    pub tail: Vec<tail::Row>,
    pub outage: Vec<outage::Row>,
    pub waste: Vec<waste::Row>,
    pub contention: Vec<contention::Row>,
    pub many_keys: Option<many_keys::Rows>,
}

impl Measured {
    pub fn new(name: &str, audit: &Audit) -> Self {
        Self {
            name: name.to_owned(),
            server: audit.server().to_owned(),
            safety: audit.safety().to_string(),
            durability: audit.findings().iter().map(|found| found.fact().to_owned()).collect(),
            ..Self::default()
        }
    }
}
