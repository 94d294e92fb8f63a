use leaf_core::{
    Key, Result,
    backend::{Config, async_trait},
};
use leaf_sql::{Advance, Dialect, Failure, MarkDialect, Pool, Row, Table};

use crate::{
    catalog,
    connection::{Postgres, escaped_literal},
    history::Timelines,
    servers::first_schema,
};

/// Every value but `off` already syncs, and some wait for more than `on` does. This is per
/// transaction, because a pooler does not keep a session's settings.
pub(crate) const SYNC: &str = "CASE current_setting('synchronous_commit') \
                    WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END";
/// "leaf" in ASCII.
const CREATE_LOCK: u32 = 0x6c65_6166;

#[async_trait]
impl Dialect for Postgres {
    const LAYOUTS: &[&str] = &["leaf_alloc", "tinyid", "cosid", "custom"];
    const QUOTE: char = '"';
    const SCHEMA: &str = include_str!("leaf_alloc.sql");
    const UNIX_TIME: &str = "extract(epoch FROM now())::bigint";
    const MARKS: Option<&'static dyn MarkDialect> = Some(&Timelines);

    fn milliseconds_since(timestamp: &str) -> String {
        format!("(extract(epoch FROM now() - {timestamp}) * 1000)::bigint")
    }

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

    async fn advance(
        pool: &Pool<Self>,
        table: &Table,
        by: &Advance,
        is_intact: Option<&str>,
    ) -> Result<Vec<Row>, Failure> {
        let Table { name, counter, .. } = table;
        // As text, so that the prepared statement outlives a widened column.
        let sql = format!(
            "UPDATE {name} SET {counter} = {counter} + ?2{} WHERE {} AND {} AND {} \
             RETURNING {counter}::text, {}::text, {SYNC}",
            table.touch(),
            Self::guard(table),
            pool.driver.limit_lock_wait,
            has_a_row(is_intact),
            table.step_or_null()
        );
        pool.run(&by.statement(sql).hot()).await
    }

    async fn advance_many(
        pool: &Pool<Self>,
        table: &Table,
        all: &[Advance],
        is_intact: Option<&str>,
    ) -> Result<Vec<Row>, Failure> {
        let Table { name, counter, .. } = table;
        let key = table.key_or_constant();
        let keys = array_literal(all.iter().map(|by| by.key));
        // Joining a list could take the square of its length, when the table's statistics are old.
        let looked_up = |field: fn(&Advance) -> i64| {
            let numbers: Vec<String> = all.iter().map(|by| field(by).to_string()).collect();
            format!("(jsonb_object({keys}, '{{{}}}') ->> {key}::text)::bigint", numbers.join(","))
        };
        let of_row = |field: fn(&Advance) -> i64| match Advance::shared(all, field) {
            Some(number) => format!("'{number}'::bigint"),
            None => looked_up(field),
        };
        // A lookup compares bytes, so this one leaves out a row that only its collation matched.
        let highest = looked_up(|by| by.highest);
        pool.query(format!(
            "UPDATE {name} SET {counter} = {counter} + {size}{touch} WHERE {key} = ANY (ARRAY( \
                SELECT {key} FROM {name} WHERE {wanted} FOR NO KEY UPDATE SKIP LOCKED \
             )) AND {has_room} AND {is_intact} RETURNING {counter}, {step}, {key}::text, {SYNC}",
            size = of_row(|by| by.size),
            touch = table.touch(),
            is_intact = has_a_row(is_intact),
            wanted = is_in_array(table, &keys),
            has_room = table.counter_within(&of_row(|by| by.lowest), &highest),
            step = table.step_or_null()
        ))
        .await
    }

    fn rows_of_keys<'a>(table: &Table, keys: impl Iterator<Item = &'a Key>) -> String {
        is_in_array(table, &array_literal(keys))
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

fn has_a_row(query: Option<&str>) -> String {
    query.map_or("TRUE".to_owned(), |query| format!("EXISTS (SELECT {query})"))
}

/// The keys as one literal, which takes the type of whatever array it stands for.
fn array_literal<'a>(keys: impl Iterator<Item = &'a Key>) -> String {
    let quoted =
        |key: &Key| format!("\"{}\"", key.as_str().replace('\\', r"\\").replace('"', "\\\""));
    escaped_literal(&format!("{{{}}}", keys.map(quoted).collect::<Vec<_>>().join(",")))
}

/// A condition that the key is in an [`array_literal`].
///
/// The planner estimates each element of a list that it can see, which takes as long as reading
/// the rows. Appending the list to an empty subquery hides it, and gives it the key column's type.
fn is_in_array(table: &Table, array: &str) -> String {
    let key = table.key_or_constant();
    format!("{key} = ANY (ARRAY(SELECT {key} FROM {} WHERE FALSE) || {array})", table.name)
}
