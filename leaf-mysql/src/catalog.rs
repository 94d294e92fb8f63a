use leaf_sql::Table;

/// A condition that picks the table's rows in `information_schema`.
pub(crate) fn in_catalog(table: &Table) -> String {
    let (schema, name) = table.literals();
    format!("table_schema = {} AND table_name = {name}", schema.as_deref().unwrap_or("DATABASE()"))
}
