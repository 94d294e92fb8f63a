use leaf_core::{Result, backend::async_trait};
use leaf_sql::{Advance, Dialect, Failure, MarkDialect, Pool, Row, Statement, Table};

use crate::{
    advance::advance,
    batch, catalog,
    connection::{MySql, hex_literal},
    history::Seals,
};

#[async_trait]
impl Dialect for MySql {
    const LAYOUTS: &[&str] = &["leaf_alloc", "leaf_segment", "tinyid", "cosid", "custom"];
    const QUOTE: char = '`';
    const SCHEMA: &str = include_str!("leaf_alloc.sql");
    const UNIX_TIME: &str = "UNIX_TIMESTAMP()";
    /// For some seconds after a restore, MySQL takes the table for nearly empty and would scan it.
    /// In a batch that would also lock the row of every key.
    const SELECT_BY_KEY: &str = "SELECT /*+ INDEX(leaf_row) */";
    const MARKS: Option<&'static dyn MarkDialect> = Some(&Seals);

    fn milliseconds_since(timestamp: &str) -> String {
        format!("TIMESTAMPDIFF(MICROSECOND, {timestamp}, NOW(3)) DIV 1000")
    }

    fn is_key(column: &str) -> String {
        // Meituan Leaf's table names no collation, so there `order` equals `ORDER`.
        format!("{column} = ?1 AND {} = CAST(?1 AS BINARY)", Self::key_text(column))
    }

    fn literal(text: &str) -> String {
        hex_literal(text)
    }

    fn key_text(column: &str) -> String {
        format!("CAST(CONVERT({column} USING utf8mb4) AS BINARY)")
    }

    fn key_bytes(column: &str) -> String {
        Self::key_text(column)
    }

    async fn advance(
        pool: &Pool<Self>,
        table: &Table,
        by: &Advance,
        is_intact: Option<&str>,
    ) -> Result<Vec<Row>, Failure> {
        advance(pool, table, by, is_intact).await
    }

    async fn advance_many(
        pool: &Pool<Self>,
        table: &Table,
        all: &[Advance],
        is_intact: Option<&str>,
    ) -> Result<Vec<Row>, Failure> {
        batch::advance(pool, table, all, is_intact).await
    }

    fn durable(sql: &str) -> String {
        sql.to_owned()
    }

    fn insert(sql: &str) -> Statement {
        // The wait is longer than any store timeout. An error closes the connection and its lock.
        let sql = format!(
            "DO GET_LOCK('leaf_create', 86400); {sql}; SELECT 1; DO RELEASE_LOCK('leaf_create')"
        );
        Statement { needs_a_change: true, ..Statement::new(sql) }
    }

    fn describe(table: &Table) -> String {
        format!(
            "SELECT {}, {}, {}, {}",
            catalog::columns(table),
            catalog::has_unique_key(table),
            batch::is_possible(table),
            catalog::has_trigger(table)
        )
    }

    fn tables_with(columns: &str) -> String {
        catalog::tables_with(columns)
    }

    async fn make_table(pool: &Pool<Self>, table: &Table) -> Result<(), Failure> {
        pool.query(Self::schema(table)).await.map(drop)
    }
}
