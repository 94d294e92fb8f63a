//! Expressions that look the table up in the catalog.

use leaf_sql::Table;

/// A condition that picks the table's rows in `information_schema`.
fn in_catalog(table: &Table) -> String {
    let (schema, name) = table.literals();
    format!("table_schema = {} AND table_name = {name}", schema.as_deref().unwrap_or("DATABASE()"))
}

pub(crate) fn engine(table: &Table) -> String {
    format!("(SELECT engine FROM information_schema.tables WHERE {})", in_catalog(table))
}

pub(crate) fn has_unique_key(table: &Table) -> String {
    format!(
        "EXISTS (SELECT 1 FROM information_schema.statistics WHERE {} AND non_unique = 0
            GROUP BY index_name HAVING GROUP_CONCAT(column_name) = {})",
        in_catalog(table),
        Table::literal(table.key.as_deref().unwrap_or_default())
    )
}

pub(crate) fn counter_type(table: &Table) -> String {
    format!(
        "(SELECT column_type FROM information_schema.columns WHERE {} AND column_name = {})",
        in_catalog(table),
        Table::literal(&table.counter)
    )
}
