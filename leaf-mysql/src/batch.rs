//! Reserving from many keys in one packet.
//!
//! An `UPDATE` here can neither pass over locked rows nor return any. So one transaction locks
//! the free rows and notes their counters in `@leaf_held`, advances those rows, and reads them
//! again. A range is ours if its row was noted, and so was ours throughout, and if its counter has
//! moved by the size. A row that comes free meanwhile is left alone, or its range would be wasted.
//!
//! The commit is in the same packet, because a link that fell silent between two packets would
//! leave the rows locked for hours.

use std::collections::HashMap;

use leaf_sql::{Advance, Dialect, Failure, Pool, Row, Table};

use crate::{advance::touch, catalog, connection::MySql, history::note_if};

/// With a join buffer the planner scans a table of a few rows, and so waits for any that is locked.
/// The first comment turns the buffer off on MariaDB, and the second on MySQL.
const UPDATE_BY_INDEX: &str =
    "/*M! SET STATEMENT join_cache_level = 0 FOR */ UPDATE /*+ NO_BNL() */";

/// An expression for whether [`advance`] is safe on this server, in a table with a unique key.
pub(crate) fn is_possible(table: &Table) -> String {
    // Only a server that has SKIP LOCKED runs these comments: MySQL from 8.0.1, and MariaDB from
    // 10.6. A replica that was sent the statement, and not its rows, might skip other rows.
    const SERVER_CAN: &str = "(FALSE /*!80001 OR TRUE */ /*M!100600 OR TRUE */) \
                              AND NOT (@@log_bin AND @@binlog_format = 'STATEMENT')";
    format!("{SERVER_CAN} AND {} = 'InnoDB'", catalog::engine(table))
}

pub(crate) async fn advance(
    pool: &Pool<MySql>,
    table: &Table,
    all: &[Advance<'_>],
    is_intact: Option<&str>,
) -> Result<Vec<Row>, Failure> {
    let mut rows = pool.query(transaction(table, all, is_intact)).await?;
    let held = rows.pop().unwrap_or_default();
    let held = held.first().text().unwrap_or_default();
    let before: HashMap<&str, &str> =
        held.split(',').filter_map(|note| note.split_once(':')).collect();
    let expected_end = |by: &Advance| {
        let start: i64 = before.get(&*hex::encode_upper(by.key.as_str()))?.parse().ok()?;
        start.checked_add(by.size)
    };
    let ends: HashMap<&str, i64> =
        all.iter().filter_map(|by| Some((by.key.as_str(), expected_end(by)?))).collect();
    rows.retain(|row| {
        let [counter, _step, key] = row.cells();
        key.text().and_then(|key| ends.get(key)).is_some_and(|end| counter.int() == Some(*end))
    });
    Ok(rows)
}

/// Gives the free rows as they are after the update, and last a row with `@leaf_held`. That has
/// `,KEY:counter` for each row that was noted, with the key in hex.
fn transaction(table: &Table, all: &[Advance<'_>], is_intact: Option<&str>) -> String {
    let Table { name, counter, .. } = table;
    let key = table.key_or_constant();
    let key_text = MySql::key_text(&key);
    let keys = MySql::key_list(all.iter().map(|by| by.key));
    let count = all.len();
    // The limit keeps the planner from merging this into the `UPDATE`, which would wait for locks.
    let free_rows =
        format!("FROM {name} WHERE {key} IN ({keys}) LIMIT {count} FOR UPDATE SKIP LOCKED");

    // The second condition leaves out a row that only the column's collation matched.
    let note = format!(
        "SELECT COUNT(*), CAST(CONCAT(',', GROUP_CONCAT(HEX({key_text}), ':', {counter})) AS BINARY) \
         INTO @leaf_count, @leaf_held FROM {name} WHERE {key} IN ({keys}) AND {key_text} IN ({keys}) \
         FOR UPDATE SKIP LOCKED"
    );
    // Searching the notes is slow, and needless when every row is held.
    let is_held =
        format!("(@leaf_count = {count} OR INSTR(@leaf_held, CONCAT(',', HEX({key_text}), ':')))");

    // `FIELD` takes the square of the batch's length, so it is left out unless the rows differ.
    let mut position = "NULL".to_owned();
    let mut of_row = |field: fn(&Advance) -> i64| {
        if let Some(number) = Advance::shared(all, field) {
            return number.to_string();
        }
        position = format!("FIELD({key_text}, {keys})");
        let numbers: Vec<String> = all.iter().map(|by| format!("'{}'", field(by))).collect();
        // `ELT` gives text, and arithmetic on that would be in floating point.
        format!("CAST(ELT(leaf_position, {}) AS SIGNED)", numbers.join(","))
    };
    let size = of_row(|by| by.size);
    let has_room = table.counter_within(&of_row(|by| by.lowest), &of_row(|by| by.highest));
    let update = format!(
        "{UPDATE_BY_INDEX} (SELECT {key} AS leaf_key, {position} AS leaf_position {free_rows}) AS free \
         STRAIGHT_JOIN {name} ON {key} = leaf_key \
         SET {counter} = {counter} + {size}{} WHERE @leaf_intact AND {is_held} AND {has_room}",
        touch(table)
    );

    let read = format!("SELECT {counter}, {}, {key_text} {free_rows}", table.step_or_null());
    let check = note_if(is_intact.unwrap_or("FROM DUAL"));
    format!("START TRANSACTION; {note}; {check}; {update}; {read}; COMMIT; SELECT @leaf_held")
}
