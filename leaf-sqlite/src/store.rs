use leaf_core::{
    Result,
    backend::{Audit, async_trait},
};
use leaf_sql::{Advance, Dialect, Failure, Pool, Row, Statement, Table};

use crate::{audit::audit, connection::Sqlite};

#[async_trait]
impl Dialect for Sqlite {
    /// In double quotes, the name of a missing column would be taken for a string.
    const QUOTE: char = '`';

    fn is_key(column: &str) -> String {
        format!("{column} = ?1 AND {column} = ?1 COLLATE BINARY")
    }

    fn read(column: &str) -> String {
        format!("quote({column})")
    }

    async fn advance(pool: &Pool<Self>, table: &Table, by: &Advance) -> Result<Vec<Row>, Failure> {
        let Table { name, counter, .. } = table;
        // Any column can hold text or a real, and adding to those loses count silently.
        let sql = format!(
            "UPDATE {name} SET {counter} = {counter} + ?2{} \
             WHERE {} AND typeof({counter}) = 'integer' RETURNING {counter}, {}",
            table.touch(),
            by.guard,
            table.step_or_null()
        );
        pool.run(&by.statement(sql)).await
    }

    fn update(sql: &str) -> String {
        sql.to_owned()
    }

    fn insert(sql: &str) -> String {
        format!("{sql} RETURNING 1")
    }

    fn counter_type(_: &Table) -> Option<String> {
        None
    }

    async fn make_table(pool: &Pool<Self>, table: &Table) -> Result<(), Failure> {
        let pages = Statement { creates: true, ..Statement::new("PRAGMA page_count") };
        // The journal mode of a file that has other tables is its owner's choice.
        if pool.run(&pages).await?.first().and_then(|row| row.first().int()) == Some(0) {
            pool.query("PRAGMA journal_mode = WAL").await?;
        }
        let ddl = include_str!("leaf_alloc.sql").replace("leaf_alloc", &table.name);
        pool.query(ddl).await.map(drop)
    }

    async fn audit(pool: &Pool<Self>, table: &Table) -> Result<Audit> {
        audit(pool, table).await
    }
}
