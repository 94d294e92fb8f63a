//! Reserving from many keys in one packet.
//!
//! An `UPDATE` here can neither pass over locked rows nor return any. So one transaction locks
//! the free rows and notes their counters in `@leaf_held`, advances those rows, and reads them
//! again. A range is ours if its row was noted, and so was ours throughout, and if its counter has
//! moved by the size. A row that comes free meanwhile is left alone, or its range would be wasted.
//!
//! The commit is in the same packet, because a link that fell silent between two packets would
//! leave the rows locked for hours.

use std::{collections::HashMap, error::Error as _};

use leaf_sql::{Advance, Dialect, Failure, Pool, Row, Statement, Table};
use sqlx::mysql::MySqlDatabaseError;

use crate::{advance::touch, catalog, connection::MySql, history::note_if, version::IMITATIONS};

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
    // TiDB accepts SKIP LOCKED, and takes no lock.
    let is_real = format!(
        "LOWER(CONCAT(VERSION(), @@version_comment)) NOT REGEXP '{}'",
        IMITATIONS.join("|")
    );
    format!("{SERVER_CAN} AND {is_real} AND {} = 'InnoDB'", catalog::engine(table))
}

pub(crate) async fn advance(
    pool: &Pool<MySql>,
    table: &Table,
    all: &[Advance<'_>],
    is_intact: Option<&str>,
) -> Result<Vec<Row>, Failure> {
    let mut rows = match pool.query(transaction(table, all, is_intact)).await {
        Err(failure) if is_unknown_syntax(&failure) => {
            table.stop_batches();
            return Ok(Vec::new());
        }
        rows => rows?,
    };
    let held = rows.pop().unwrap_or_default();
    let held = held.first().text().unwrap_or_default();
    let notes: HashMap<&str, &str> =
        held.split(',').filter_map(|note| note.split_once(':')).collect();
    let sizes: HashMap<&str, i64> = all.iter().map(|by| (by.key.as_str(), by.size)).collect();

    let mut advanced: Vec<Row> = Vec::with_capacity(rows.len());
    for row in rows {
        let [after, _step, key] = row.cells();
        let Some((key, after)) = key.text().zip(after.int()) else { continue };
        let before = notes.get(&*hex::encode_upper(key)).and_then(|note| note.parse::<i64>().ok());
        let Some((before, size)) = before.zip(sizes.get(key)) else { continue };
        if before.checked_add(*size) == Some(after) {
            advanced.push(row);
        } else if after != before {
            // It was a trigger that this user cannot see. A lone reservation checks for those.
            table.stop_batches();
            put_back(pool, table, key, before).await?;
        }
    }
    Ok(advanced)
}

fn is_unknown_syntax(failure: &Failure) -> bool {
    const SYNTAX_OR_NOT_SUPPORTED: [u16; 2] = [1064, 1235];
    let cause = failure.error.source().and_then(|cause| cause.downcast_ref::<sqlx::Error>());
    let refusal = cause.and_then(|cause| cause.as_database_error()?.try_downcast_ref());
    refusal.map(MySqlDatabaseError::number).is_some_and(|n| SYNTAX_OR_NOT_SUPPORTED.contains(&n))
}

/// Raises a counter to where it was, if a trigger has left it lower.
async fn put_back(pool: &Pool<MySql>, table: &Table, key: &str, to: i64) -> Result<(), Failure> {
    let Table { name, counter, .. } = table;
    let row = MySql::row_of_key(table);
    let sql = format!("UPDATE {name} SET {counter} = ?2 WHERE {row} AND {counter} < ?2");
    pool.run(&Statement::new(sql).text(key).int(to)).await.map(drop)
}

/// Gives the rows as they are after the update, and last a row with `@leaf_held`. That has
/// `,KEY:counter` for each row that was noted, with the key in hex.
fn transaction(table: &Table, all: &[Advance<'_>], is_intact: Option<&str>) -> String {
    let Table { name, counter, .. } = table;
    let key = table.key_or_constant();
    let key_text = MySql::key_text(&key);
    let keys = MySql::key_list(all.iter().map(|by| by.key));
    let count = all.len();
    let select = MySql::SELECT_BY_KEY;
    let rows = format!("FROM {name} AS leaf_row WHERE {key} IN ({keys})");
    // The limit keeps the planner from merging this into the `UPDATE`, which would wait for locks.
    // A batch that has noted no row must lock none, or two could keep each other from the same keys.
    let free_rows = format!("{rows} AND @leaf_count > 0 LIMIT {count} FOR UPDATE SKIP LOCKED");

    // The second condition leaves out a row that only the column's collation matched.
    let note = format!(
        "{select} COUNT(*), CAST(CONCAT(',', GROUP_CONCAT(HEX({key_text}), ':', {counter})) AS BINARY) \
         INTO @leaf_count, @leaf_held {rows} AND {key_text} IN ({keys}) \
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
    // Without `leaf_unused` the index would hold all that is selected, and so might still be scanned.
    let update = format!(
        "{UPDATE_BY_INDEX} ({select} {key} AS leaf_key, {position} AS leaf_position, \
         {counter} AS leaf_unused {free_rows}) AS free \
         STRAIGHT_JOIN {name} ON {key} = leaf_key \
         SET {counter} = {counter} + {size}{} WHERE @leaf_intact AND {is_held} AND {has_room}",
        touch(table)
    );

    // This needs no lock, since the transaction's snapshot is later than its locks on the noted rows.
    let read = format!("{select} {counter}, {}, {key_text} {rows}", table.step_or_null());
    let check = note_if(is_intact.unwrap_or("FROM DUAL"));
    format!("START TRANSACTION; {note}; {check}; {update}; {read}; COMMIT; SELECT @leaf_held")
}
