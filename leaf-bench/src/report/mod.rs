//! The results, as text, JSON and HTML.

mod charts;
mod html;
mod machine;
mod many_keys_tables;
mod tables;

use std::fmt;

use leaf_core::backend::Audit;
use serde::Serialize;

use crate::{
    Plan,
    scenarios::{RATE, contention, ids, many_keys, outage, overhead, reservations, tail, waste},
};

/// What a run measured. `Display` gives tables for a terminal.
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
        };
        Self { data }
    }

    /// Whether there are figures, and no store failed while it was measured.
    pub fn is_complete(&self) -> bool {
        self.data.failed.is_empty() && !self.data.stores.is_empty()
    }

    /// The figures as one JSON object. Times are in seconds.
    pub fn to_json(&self) -> String {
        format!("{:#}", serde_json::json!(self.data))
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
    tables::all(data).chain(many_keys_tables::all(data)).filter(|table| !table.rows.is_empty())
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", tables::preamble(&self.data))?;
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
