//! Reserving from one key in one packet.
//!
//! An `UPDATE` here returns no rows, so it leaves the new counter in `LAST_INSERT_ID`, and a second
//! command reads that and the step. The session remembers the value.

use leaf_sql::{Advance, Dialect, Failure, Pool, Row, Table};

use crate::{connection::MySql, history::note_if};

pub(crate) async fn advance(
    pool: &Pool<MySql>,
    table: &Table,
    by: &Advance<'_>,
    is_intact: Option<&str>,
) -> Result<Vec<Row>, Failure> {
    let Table { name, counter, .. } = table;
    // The last condition fails if a trigger has put the counter back, which `ROW_COUNT` hides.
    let sql = format!(
        "UPDATE {name} SET {counter} = LAST_INSERT_ID({counter} + ?2){touch} WHERE {guard}{and_intact}; \
         SELECT LAST_INSERT_ID(), {step} FROM {name} WHERE {is_key} AND ROW_COUNT() > 0 \
         AND {counter} >= LAST_INSERT_ID()",
        touch = touch(table),
        and_intact = if is_intact.is_some() { " AND @leaf_intact" } else { "" },
        guard = MySql::guard(table),
        step = table.step_or_null(),
        is_key = table.key.as_deref().map_or("TRUE".to_owned(), MySql::is_key),
    );
    // The transaction holds the tables from the check to the update, so no restore comes between.
    let sql = match is_intact {
        Some(is_intact) => format!("START TRANSACTION; {}; {sql}; COMMIT", note_if(is_intact)),
        None => sql,
    };
    pool.run(&by.statement(sql)).await
}

/// Leaf's own table keeps its time by itself, which is quicker.
pub(crate) fn touch(table: &Table) -> String {
    if table.is_leaf_alloc { table.raise_version() } else { table.touch() }
}
