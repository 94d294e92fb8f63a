//! The results, as text, JSON and HTML.

mod charts;
mod html;
mod machine;
mod many_keys_tables;
mod summary;
mod tables;

use std::fmt;

use leaf_core::backend::Audit;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Plan,
    scenarios::{RATE, contention, ids, many_keys, outage, overhead, reservations, tail, waste},
};

/// What a run measured. `Display` gives tables for a terminal.
///
/// ```
/// # use leaf_bench::{Contender, Plan, Scenario};
/// # use leaf_core::MemoryStore;
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let plan = Plan::quick().scenarios([Scenario::Waste]).repeats(1);
/// let report = plan.run([Contender::new("mine", MemoryStore::new())]).await?;
/// assert!([report.to_string(), report.to_json(), report.to_html()].iter().all(|it| it.contains("mine")));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Report {
    pub(crate) data: Data,
}

#[derive(Debug, Serialize)]
pub(crate) struct Data {
    machine: String,
    duration_seconds: f64,
    repeats: u32,
    ids_per_second: u32,
    outage_seconds: f64,
    pub stores: Vec<Measured>,
    pub not_started: Vec<Absent>,
    pub failed: Vec<Absent>,
    /// An earlier run's JSON.
    #[serde(skip)]
    pub baseline: Option<Value>,
}

/// A store that has no figures.
#[derive(Debug, Serialize)]
pub(crate) struct Absent {
    pub name: String,
    pub why: String,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Measured {
    name: String,
    server: String,
    safety: String,
    durability: Vec<String>,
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

impl Report {
    pub(crate) fn new(plan: &Plan) -> Self {
        let data = Data {
            machine: machine::describe(),
            duration_seconds: plan.duration.as_secs_f64(),
            repeats: plan.repeats,
            ids_per_second: RATE,
            outage_seconds: outage::length(plan).as_secs_f64(),
            stores: Vec::new(),
            not_started: Vec::new(),
            failed: Vec::new(),
            baseline: None,
        };
        Self { data }
    }

    /// Whether there are figures, and no store failed while it was measured.
    pub fn is_complete(&self) -> bool {
        self.data.failed.is_empty() && !self.data.stores.is_empty()
    }

    /// The figures as one JSON object. Times are in seconds.
    pub fn to_json(&self) -> String {
        format!("{:#}", json!(self.data))
    }

    /// One page with the tables, the charts and the method, which loads nothing else.
    pub fn to_html(&self) -> String {
        html::page(&self.data).into_string()
    }

    /// Each chart's file name and SVG.
    #[cfg(feature = "cli")]
    pub(crate) fn charts(&self) -> impl Iterator<Item = (String, String)> {
        charts::all(&self.data).into_iter().map(|chart| (chart.name + ".svg", chart.svg))
    }
}

fn all_tables(data: &Data) -> impl Iterator<Item = tables::Table> {
    let run = json!(data);
    let comparison = data.baseline.as_ref().map(|baseline| summary::comparison(&run, baseline));
    let details = tables::all(data).chain(many_keys_tables::all(data));
    [summary::summary(&run)]
        .into_iter()
        .chain(comparison)
        .chain(details)
        .filter(|table| !table.rows.is_empty())
}

fn advice(data: &Data) -> Vec<String> {
    summary::advice(&json!(data))
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", tables::preamble(&self.data))?;
        for sentence in advice(&self.data) {
            writeln!(f, "\n{}", sentence.replace(char::is_control, " "))?;
        }
        for table in all_tables(&self.data) {
            let mut grid = comfy_table::Table::new();
            grid.load_preset(comfy_table::presets::ASCII_MARKDOWN).set_header(table.header);
            let is_control = |c: char| c.is_control() && c != '\n';
            let rows = table.rows.iter();
            grid.add_rows(rows.map(|row| row.iter().map(|cell| cell.replace(is_control, " "))));
            writeln!(f, "\n{}\n\n{grid}", table.title)?;
        }
        Ok(())
    }
}
