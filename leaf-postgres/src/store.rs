use leaf_core::{
    Result,
    backend::{Audit, async_trait},
};
use leaf_sql::{Advance, Dialect, Failure, Pool, Row, Table};

use crate::{audit::audit, connection::Postgres};

/// Every value but `off` already syncs, and some wait for more than `on` does. This is per
/// transaction, because a pooler does not keep a session's settings.
const SYNC: &str = "CASE current_setting('synchronous_commit') \
                    WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END";
/// "leaf" in ASCII.
const CREATE_LOCK: u32 = 0x6c65_6166;

#[async_trait]
impl Dialect for Postgres {
    const QUOTE: char = '"';

    fn is_key(column: &str) -> String {
        // `citext` and nondeterministic collations call different keys equal.
        format!("{column} = ?1 AND {column}::text COLLATE \"C\" = ?1::text")
    }

    async fn advance(pool: &Pool<Self>, table: &Table, by: &Advance) -> Result<Vec<Row>, Failure> {
        let Table { name, counter, .. } = table;
        // As text, so that the prepared statement outlives a widened column.
        let sql = format!(
            "UPDATE {name} SET {counter} = {counter} + ?2{} WHERE {} \
             RETURNING {counter}::text, {}::text, {SYNC}",
            table.touch(),
            by.guard,
            table.step_or_null()
        );
        pool.run(&by.statement(sql).hot()).await
    }

    fn update(sql: &str) -> String {
        format!("{sql} RETURNING {SYNC}")
    }

    fn insert(sql: &str) -> String {
        format!("SELECT WHERE pg_advisory_xact_lock({CREATE_LOCK}) IS NULL; {sql} RETURNING {SYNC}")
    }

    fn counter_type(table: &Table) -> Option<String> {
        Some(format!(
            "SELECT format_type(atttypid, atttypmod) FROM pg_attribute \
             WHERE attrelid = to_regclass('{}') AND attname = {}",
            table.name,
            Table::literal(&table.counter)
        ))
    }

    async fn make_table(pool: &Pool<Self>, table: &Table) -> Result<(), Failure> {
        let ddl = include_str!("leaf_alloc.sql").replace("leaf_alloc", &table.name);
        // `IF NOT EXISTS` alone fails when it is raced.
        pool.query(format!("SELECT pg_advisory_xact_lock({CREATE_LOCK}); {ddl}")).await.map(drop)
    }

    async fn audit(pool: &Pool<Self>, table: &Table) -> Result<Audit> {
        audit(pool, table).await
    }
}
