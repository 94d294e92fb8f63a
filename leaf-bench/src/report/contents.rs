//! What a report says, in order, whether as text or as a page.

use serde_json::json;

use super::{data::Data, many_keys_tables, summary, tables};

pub(super) fn all_tables(data: &Data) -> impl Iterator<Item = tables::Table> {
    let run = json!(data);
    let comparison = data.baseline.as_ref().map(|baseline| summary::comparison(&run, baseline));
    let details = tables::all(data).chain(many_keys_tables::all(data));
    [summary::summary(&run)]
        .into_iter()
        .chain(comparison)
        .chain(details)
        .filter(|table| !table.rows.is_empty())
}

pub(super) fn advice(data: &Data) -> Vec<String> {
    summary::advice(&json!(data))
}
