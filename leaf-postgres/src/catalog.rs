//! Expressions that look the table up in the catalog.

use leaf_sql::Table;

pub(crate) fn has_unique_key(table: &Table) -> String {
    let name = &table.name;
    let key = Table::literal(table.key.as_deref().unwrap_or_default());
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

pub(crate) fn tables_with(columns: &str) -> String {
    format!(
        "SELECT CASE WHEN pg_table_is_visible(pg_class.oid) THEN '' ELSE nspname || '.' END || relname, attname
        FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
            JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped
        WHERE relkind IN ('r', 'p', 'v', 'f') AND NOT relispartition AND relpersistence <> 't'
            AND pg_class.oid IN (SELECT attrelid FROM pg_attribute WHERE lower(attname) IN ({columns}))
        ORDER BY 1"
    )
}
