use leaf_core::{
    Result,
    backend::{Config, async_trait},
};
use leaf_sql::{Advance, Dialect, Failure, Pool, Row, Table};

use crate::{
    catalog,
    connection::{Postgres, escaped_literal},
    hosts::first_schema,
};

/// Every value but `off` already syncs, and some wait for more than `on` does. This is per
/// transaction, because a pooler does not keep a session's settings.
const SYNC: &str = "CASE current_setting('synchronous_commit') \
                    WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END";
/// "leaf" in ASCII.
const CREATE_LOCK: u32 = 0x6c65_6166;

#[async_trait]
impl Dialect for Postgres {
    const LAYOUTS: &[&str] = &["leaf_alloc", "tinyid", "cosid", "custom"];
    const QUOTE: char = '"';
    const SCHEMA: &str = include_str!("leaf_alloc.sql");
    const UNIX_TIME: &str = "extract(epoch FROM now())::bigint";

    fn is_key(column: &str) -> String {
        // `citext` and nondeterministic collations call different keys equal.
        format!("{column} = ?1 AND {column}::text COLLATE \"C\" = ?1::text")
    }

    fn literal(text: &str) -> String {
        escaped_literal(text)
    }

    fn key_text(column: &str) -> String {
        format!("{column}::text")
    }

    fn key_bytes(column: &str) -> String {
        format!("{column}::text COLLATE \"C\"")
    }

    async fn advance(pool: &Pool<Self>, table: &Table, by: &Advance) -> Result<Vec<Row>, Failure> {
        let Table { name, counter, .. } = table;
        // As text, so that the prepared statement outlives a widened column.
        let sql = format!(
            "UPDATE {name} SET {counter} = {counter} + ?2{} WHERE {} AND {} \
             RETURNING {counter}::text, {}::text, {SYNC}",
            table.touch(),
            Self::guard(table),
            pool.driver.limit_lock_wait,
            table.step_or_null()
        );
        pool.run(&by.statement(sql).hot()).await
    }

    async fn advance_many(
        pool: &Pool<Self>,
        table: &Table,
        all: &[Advance],
    ) -> Result<Vec<Row>, Failure> {
        let (Table { name, counter, .. }, key) = (table, table.key_or_constant());
        let keys = Self::key_list(all.iter().map(|by| by.key));
        // Looked up by key, byte for byte. Joining a list could take the square of its length,
        // when the table's statistics are old.
        let of_row = |number: fn(&Advance) -> i64| {
            let numbers = Vec::from_iter(all.iter().map(|by| number(by).to_string())).join(",");
            format!("(jsonb_object(ARRAY[{keys}], '{{{numbers}}}') ->> {key}::text)::bigint")
        };
        pool.query(format!(
            "UPDATE {name} SET {counter} = {counter} + {}{} WHERE {key} = ANY (ARRAY( \
                SELECT {key} FROM {name} WHERE {key} IN ({keys}) FOR NO KEY UPDATE SKIP LOCKED \
             )) AND {} RETURNING {counter}, {}, {key}::text, {SYNC}",
            of_row(|by| by.size),
            table.touch(),
            table.counter_within(&of_row(|by| by.lowest), &of_row(|by| by.highest)),
            table.step_or_null()
        ))
        .await
    }

    fn first_schema(config: &Config) -> Result<Option<String>> {
        first_schema(config)
    }

    fn durable(sql: &str) -> String {
        format!("{sql} RETURNING {SYNC}")
    }

    fn insert(sql: &str) -> String {
        format!("SELECT WHERE pg_advisory_xact_lock({CREATE_LOCK}) IS NULL; {sql} RETURNING {SYNC}")
    }

    fn describe(table: &Table) -> String {
        format!("SELECT {}, {}, TRUE", catalog::columns(table), catalog::has_unique_key(table))
    }

    fn tables_with(columns: &str) -> String {
        catalog::tables_with(columns)
    }

    async fn make_table(pool: &Pool<Self>, table: &Table) -> Result<(), Failure> {
        let ddl = Self::schema(table);
        // `IF NOT EXISTS` alone fails when it is raced.
        pool.query(format!("SELECT pg_advisory_xact_lock({CREATE_LOCK}); {ddl}")).await.map(drop)
    }
}
