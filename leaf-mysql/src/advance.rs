//! An `UPDATE` here returns one number, and a reservation needs two: the counter and the step.
//!
//! A second command in the same packet reads both, in one round trip but at two thirds of the
//! speed. So once a key's step is known, one prepared `UPDATE` advances the counter on condition
//! that the step is unchanged.

use leaf_sql::{Advance, Dialect, Failure, Pool, Row, Table};

use crate::connection::{IS_READ_ONLY, MySql};

pub(crate) async fn advance(
    pool: &Pool<MySql>,
    table: &Table,
    by: &Advance<'_>,
) -> Result<Vec<Row>, Failure> {
    let (Table { name, counter, .. }, step) = (table, table.step_or_null());
    let shortcut = &pool.driver.shortcut;
    let update = format!(
        "UPDATE {name} SET {counter} = LAST_INSERT_ID({counter} + ?2){} WHERE {}",
        touch(table),
        MySql::guard(table)
    );

    // Without a unique key it would miss a second row that has another step.
    if let Some(known) = shortcut.step(by.key).filter(|_| table.shape().has_unique_key) {
        let quick =
            by.statement(format!("{update} AND {step} <=> ?5 AND NOT {IS_READ_ONLY}")).hot();
        let quick = if let Some(known) = known { quick.int(known) } else { quick.text(None) };
        let rows = pool.run(&quick).await?;
        if let Some(row) = rows.first() {
            return Ok(vec![Row::of_ints(&[row.first().int(), known]); rows.len()]);
        }
    }

    // The session remembers the value, so no transaction is needed to read it back.
    let is_key = table.key.as_deref().map_or("TRUE".to_owned(), MySql::is_key);
    let read = format!(
        "SELECT LAST_INSERT_ID(), {step} FROM {name} \
         WHERE {is_key} AND ROW_COUNT() > 0 AND {counter} >= LAST_INSERT_ID()"
    );
    let rows = pool.run(&by.statement(format!("{update}; {read}"))).await?;
    shortcut.steps.set(by.key, rows.first().map(Row::cells).map(|[_counter, step]| step.int()));
    Ok(rows)
}

/// Leaf's own table keeps its time by itself, which is quicker.
pub(crate) fn touch(table: &Table) -> String {
    if table.is_leaf_alloc { table.raise_version() } else { table.touch() }
}
