use leaf_core::{
    Result,
    backend::{Audit, async_trait},
};

use crate::{Advance, Driver, Failure, Pool, Row, Table};

/// The SQL that differs between databases. In all of it `?1` is the key.
#[async_trait]
pub trait Dialect: Driver {
    /// What goes around a name.
    const QUOTE: char;

    /// A condition that `column` is the key, byte for byte, which can use the column's index.
    fn is_key(column: &str) -> String;

    /// An expression that reads `column` without hiding a wrong type.
    fn read(column: &str) -> String {
        column.to_owned()
    }

    /// Advances the counter durably, in one round trip. Gives the new counter and the step of each
    /// row that it changed.
    async fn advance(pool: &Pool<Self>, table: &Table, by: &Advance) -> Result<Vec<Row>, Failure>;

    /// Makes an `UPDATE` durable.
    fn update(sql: &str) -> String;

    /// Makes an `INSERT` durable, and has it wait for any other, since the table may have no
    /// unique index. Gives a row if it inserted one.
    fn insert(sql: &str) -> String;

    /// A query for the name of the counter's type. `None` where all integers have 64 bits.
    fn counter_type(table: &Table) -> Option<String>;

    /// Makes the default table, which was just found missing.
    async fn make_table(pool: &Pool<Self>, table: &Table) -> Result<(), Failure>;

    async fn audit(pool: &Pool<Self>, table: &Table) -> Result<Audit>;
}
