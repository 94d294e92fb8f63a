//! Expressions that look the table up in the catalog.

use leaf_sql::Table;

/// A condition that picks the table's rows in `information_schema`.
fn in_catalog(table: &Table) -> String {
    let (schema, name) = table.literals();
    format!("table_schema = {} AND table_name = {name}", schema.as_deref().unwrap_or("DATABASE()"))
}

/// For a view it gives `VIEW`.
pub(crate) fn engine(table: &Table) -> String {
    format!(
        "(SELECT COALESCE(engine, table_type) FROM information_schema.tables WHERE {})",
        in_catalog(table)
    )
}

pub(crate) fn has_unique_key(table: &Table) -> String {
    format!(
        "EXISTS (SELECT 1 FROM information_schema.statistics WHERE {} AND non_unique = 0
            GROUP BY index_name HAVING GROUP_CONCAT(column_name) = {})",
        in_catalog(table),
        Table::literal(table.key.as_deref().unwrap_or_default())
    )
}

pub(crate) fn columns(table: &Table) -> String {
    format!(
        "(SELECT GROUP_CONCAT(column_name, '|', is_nullable = 'NO', '|', LEFT(column_type, 40) \
         SEPARATOR '\n') FROM information_schema.columns WHERE {} AND column_name IN ({}))",
        in_catalog(table),
        table.columns_to_describe()
    )
}

pub(crate) fn tables_with(columns: &str) -> String {
    const HERE: &str = "information_schema.columns WHERE table_schema = DATABASE()";
    format!(
        "SELECT table_name, LOWER(column_name) FROM {HERE} \
         AND table_name IN (SELECT table_name FROM {HERE} AND column_name IN ({columns})) \
         ORDER BY CAST(table_name AS BINARY)"
    )
}

/// Only a user with the `TRIGGER` right is shown them.
pub(crate) fn has_trigger(table: &Table) -> String {
    let (schema, name) = table.literals();
    format!(
        "EXISTS (SELECT 1 FROM information_schema.triggers \
         WHERE event_object_schema = {} AND event_object_table = {name} \
         AND event_manipulation = 'UPDATE')",
        schema.as_deref().unwrap_or("DATABASE()")
    )
}
