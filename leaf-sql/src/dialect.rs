use leaf_core::{
    Error, Key, Result,
    backend::{Config, async_trait},
};

use crate::{Advance, Driver, Failure, MarkDialect, Pool, Row, Statement, Table};

/// The SQL that differs between databases. In all of it `?1` is the key.
#[async_trait]
pub trait Dialect: Driver {
    /// The names of the layouts that the backend has.
    const LAYOUTS: &[&str];
    /// The statement that makes a table named `leaf_alloc`.
    const SCHEMA: &str;
    /// What goes around a name.
    const QUOTE: char;
    /// An expression for the seconds since 1970.
    const UNIX_TIME: &str;
    /// How a query for some keys of the table `leaf_row` begins.
    const SELECT_BY_KEY: &str = "SELECT";
    /// The history guard's SQL, if the database shows its history.
    const MARKS: Option<&'static dyn MarkDialect> = None;

    /// An expression for the whole milliseconds that have passed since a timestamp.
    fn milliseconds_since(timestamp: &str) -> String;

    /// [`SCHEMA`](Self::SCHEMA) for this table.
    fn schema(table: &Table) -> String {
        Self::SCHEMA.replace("leaf_alloc", &table.name)
    }

    /// The quoted schema in which the URL has an unqualified table made, if it names one.
    fn first_schema(_config: &Config) -> Result<Option<String>> {
        Ok(None)
    }

    /// The first call to the server. It refuses one that lacks something, and gives the quoted schema of a
    /// table that the URL names without one, if every statement should name that.
    async fn greet(_pool: &Pool<Self>, _table: &Table) -> Result<Option<String>> {
        Ok(None)
    }

    /// [`schema`](Self::schema) for the table that a URL names, as a script.
    fn schema_for(config: &Config) -> Result<String> {
        let mut table = Table::new(config, Self::QUOTE, Self::UNIX_TIME);
        if let Some(schema) = Self::first_schema(config)?.filter(|_| !table.has_schema()) {
            table = table.in_schema(&schema);
        }
        if !table.is_leaf_alloc {
            let why =
                "only the leaf_alloc layout has a schema: the others are other programs' tables";
            return Err(Error::invalid(why));
        }
        let beside = Self::MARKS.map(|marks| marks.data_schema(&table)).unwrap_or_default();
        let statements = [Self::schema(&table)].into_iter().chain(beside);
        Ok(statements.map(|statement| format!("{};\n", statement.trim_end())).collect())
    }

    /// A condition that `column` is the key, byte for byte, which can use the column's index.
    fn is_key(column: &str) -> String;

    /// Text as a literal that nothing in it can end.
    fn literal(text: &str) -> String;

    /// An expression that gives the key in `column`, as `is_key` compares it.
    fn key_text(column: &str) -> String {
        column.to_owned()
    }

    /// An expression for the same key that sorts byte by byte.
    fn key_bytes(column: &str) -> String;

    /// An expression that reads `column` without hiding a wrong type.
    fn read(column: &str) -> String {
        column.to_owned()
    }

    /// Advances the counter durably, in one round trip. Gives the new counter and the step of each
    /// row that it changed. `is_intact` is the `FROM` and `WHERE` of the guard's query, and unless that
    /// has a row, nothing is changed. Nor is it if a trigger keeps the counter from the range's end.
    async fn advance(
        pool: &Pool<Self>,
        table: &Table,
        by: &Advance,
        is_intact: Option<&str>,
    ) -> Result<Vec<Row>, Failure>;

    /// Does the same for each of several different keys, in a table that takes batches, passing
    /// over rows that are locked. Each row also has its key.
    async fn advance_many(
        pool: &Pool<Self>,
        table: &Table,
        all: &[Advance],
        is_intact: Option<&str>,
    ) -> Result<Vec<Row>, Failure>;

    /// An assignment that changes no value, and still has the database write the row.
    fn rewrite_row(table: &Table) -> String {
        format!("{counter} = {counter}", counter = table.counter)
    }

    /// Makes an `UPDATE` or a plain `INSERT` durable.
    fn durable(sql: &str) -> String;

    /// Makes an `INSERT` durable, and has it wait for any other, since the table may have no
    /// unique index. Gives a row if it inserted one.
    fn insert(sql: &str) -> Statement;

    /// A query for one row: a line for each of the columns to describe, or NULL if the table is
    /// missing; whether the key is unique; whether nothing else rules out batches; and whether an
    /// update runs a trigger, as far as this user can see.
    fn describe(table: &Table) -> String;

    /// A query for the database's tables that have one of the `columns`, a list of strings in
    /// lower case. A row has a table's name as `leaf_table` takes it, and one of its columns in
    /// the spelling that finds it unquoted. A table's rows come together.
    fn tables_with(columns: &str) -> String;

    /// The keys as a list of literals.
    fn key_list<'a>(keys: impl Iterator<Item = &'a Key>) -> String {
        keys.map(|key| Self::literal(key.as_str())).collect::<Vec<_>>().join(",")
    }

    /// A condition that picks the rows of the keys, and any that their collation calls equal.
    fn rows_of_keys<'a>(table: &Table, keys: impl Iterator<Item = &'a Key>) -> String {
        format!("{} IN ({})", table.key_or_constant(), Self::key_list(keys))
    }

    /// A condition that picks the row of `?1`.
    fn row_of_key(table: &Table) -> String {
        Self::is_key(&table.key_or_constant())
    }

    /// A condition that picks the row of `?1` if its counter is from `?3` to `?4`.
    fn guard(table: &Table) -> String {
        format!("{} AND {}", Self::row_of_key(table), table.counter_within("?3", "?4"))
    }

    /// Makes the default table, which was just found missing.
    async fn make_table(pool: &Pool<Self>, table: &Table) -> Result<(), Failure>;
}
