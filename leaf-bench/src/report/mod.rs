//! The results, as text, JSON and HTML.

mod charts;
mod contents;
pub(crate) mod data;
mod html;
mod machine;
mod many_keys_tables;
mod summary;
mod tables;

use std::fmt;

use serde_json::json;

use self::{
    contents::{advice, all_tables},
    data::Data,
};
use crate::Plan;

/// What a run measured. `Display` gives tables for a terminal.
///
/// ```
/// # use leaf_bench::{Contender, Plan, Scenario};
/// # use leaf_core::MemoryStore;
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let plan = Plan::quick().scenarios([Scenario::Waste]).repeats(1);
/// let report = plan.run([Contender::new("mine", MemoryStore::new())]).await?;
/// assert!([report.to_string(), report.to_json(), report.to_html()].iter().all(|text| text.contains("mine")));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Report {
    pub(crate) data: Data,
}

impl Report {
    pub(crate) fn new(plan: &Plan) -> Self {
        Self { data: Data::new(plan) }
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
