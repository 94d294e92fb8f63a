//! Reserving from many keys in one packet.
//!
//! An `UPDATE` here can neither pass over locked rows nor return any. So one transaction locks
//! and reads the free rows, advances them, and reads them again. A range is ours if its row was
//! in both reads, and so was ours throughout. The commit is in the same packet, because a link
//! that fell silent between two packets would leave the rows locked for hours.
//!
//! A row that comes free after the first read must be left alone, or its range would be wasted. So
//! the transaction begins by noting the rows that it holds, and advances only those.

use std::collections::HashMap;

use leaf_sql::{Advance, Dialect, Failure, Pool, Row, Table};

use crate::{advance::touch, catalog, connection::MySql};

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
) -> Result<Vec<Row>, Failure> {
    let (Table { name, counter, .. }, key, step) =
        (table, table.key_or_constant(), table.step_or_null());
    let (keys, key_text) = (MySql::key_list(all.iter().map(|by| by.key)), MySql::key_text(&key));
    let free_rows = |columns: &str| {
        format!(
            "SELECT {columns} FROM {name} WHERE {key} IN ({keys}) LIMIT {} FOR UPDATE SKIP LOCKED",
            all.len()
        )
    };
    let read = |mark: &str| free_rows(&format!("{counter}, {step}, {key_text}, '{mark}'"));
    // `ELT` gives text, and arithmetic on that would be in floating point.
    let of_row = |number: fn(&Advance) -> i64| {
        let numbers = Vec::from_iter(all.iter().map(|by| format!("'{}'", number(by))));
        format!("CAST(ELT(leaf_position, {}) AS SIGNED)", numbers.join(","))
    };
    let position = format!("FIELD({key_text}, {keys})");
    let sql = format!(
        "START TRANSACTION; {}; {}; \
         {UPDATE_BY_INDEX} ({}) AS free STRAIGHT_JOIN {name} ON {key} = leaf_key \
         SET {counter} = {counter} + {}{} \
         WHERE INSTR(@leaf_held, CONCAT(',', leaf_position, ',')) AND {}; {}; COMMIT",
        free_rows(&format!(
            "CAST(CONCAT(',', GROUP_CONCAT({position}), ',') AS BINARY) INTO @leaf_held"
        )),
        read("before"),
        free_rows(&format!("{key} AS leaf_key, {position} AS leaf_position")),
        of_row(|by| by.size),
        touch(table),
        table.counter_within(&of_row(|by| by.lowest), &of_row(|by| by.highest)),
        read("after"),
    );
    let mut rows = pool.query(sql).await?;

    let is_before =
        |row: &mut Row| matches!(row.cells().map(|cell| cell.text()), [_, _, _, Some("before")]);
    let before: Vec<Row> = rows.extract_if(.., is_before).collect();
    let before: HashMap<&str, i64> = before.iter().filter_map(key_and_counter).collect();
    let end_if_advanced = |by: &Advance<'_>| before.get(by.key.as_str())?.checked_add(by.size);
    let ends: HashMap<&str, Option<i64>> =
        all.iter().map(|by| (by.key.as_str(), end_if_advanced(by))).collect();
    rows.retain(|row| {
        key_and_counter(row).is_some_and(|(key, after)| ends.get(key) == Some(&Some(after)))
    });
    Ok(rows)
}

fn key_and_counter(row: &Row) -> Option<(&str, i64)> {
    let [counter, _step, key] = row.cells();
    key.text().zip(counter.int())
}
