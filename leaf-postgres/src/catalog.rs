//! Expressions that look the table up in the catalog.

use leaf_sql::Table;

pub(crate) fn has_unique_key(table: &Table) -> String {
    let (name, key) = (&table.name, Table::literal(table.key.as_deref().unwrap_or_default()));
    format!(
        "EXISTS (SELECT FROM pg_index JOIN pg_attribute ON attrelid = indrelid
            WHERE indrelid = to_regclass('{name}') AND indisunique AND indpred IS NULL
            AND indnkeyatts = 1 AND attnum = indkey[0] AND attname = {key})"
    )
}

pub(crate) fn columns(table: &Table) -> String {
    format!(
        "(SELECT string_agg(concat_ws('|', attname, attnotnull::int, \
         format_type(atttypid, atttypmod)), chr(10)) FROM pg_attribute \
         WHERE attrelid = to_regclass('{}') AND attname IN ({}))",
        table.name,
        table.columns_to_describe()
    )
}
