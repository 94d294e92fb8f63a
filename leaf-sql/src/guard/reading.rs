//! Reading the mark, with whichever signals this user and this server allow.

use leaf_core::{ErrorKind, Result};
use leaf_driver::MARK_NAME;

use super::{
    Guard,
    mark::{Reading, SIGNAL_LIMIT},
};
use crate::{Dialect, Failure, Fault, Row};

#[derive(Clone, Copy, Default, Eq, PartialEq)]
pub(super) enum Access {
    #[default]
    Readable,
    /// The table that the signal reads is not there.
    Missing,
    Refused,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Signals {
    pub data: Access,
    pub server: Access,
}

const NEITHER: Signals = Signals { data: Access::Refused, server: Access::Refused };

pub(super) enum Found {
    Reading(Reading),
    NoTable,
    /// The table or the server cannot hold a mark.
    NoRoom,
}

impl<D: Dialect> Guard<D> {
    pub(super) async fn read(&self) -> Result<Found> {
        self.rows.look_for_table().await?;
        let shape = self.rows.table.shape();
        if shape.largest.is_none() {
            return Ok(Found::NoTable);
        }
        if !shape.has_text_key || (shape.description.is_none() && !self.has_wide_counter()) {
            return Ok(Found::NoRoom);
        }
        let signals = self.lock().signals;
        match self.select(signals).await {
            // Another process may have made what the signal reads.
            Ok(reading) if signals.data == Access::Missing && reading.has_other_data() => {}
            Ok(reading) => return Ok(Found::Reading(reading)),
            Err(failure) => _ = access_after(failure)?,
        }
        // If it fails without the signals too, the fault is with the login or the table.
        match self.select(NEITHER).await {
            Ok(_) => self.probe_and_select().await.map(Found::Reading),
            Err(failure) if failure.fault == Fault::MissingTable => Ok(Found::NoTable),
            Err(failure) if failure.error.kind() == ErrorKind::InvalidInput => Ok(Found::NoRoom),
            Err(failure) => Err(failure.error),
        }
    }

    async fn probe_and_select(&self) -> Result<Reading> {
        let signals = self.probe().await?;
        let reading = self.select(signals).await?;
        // Another process may have made the signal and the mark between the two. A probe that
        // comes after the mark was read leaves no such doubt.
        if signals.data == Access::Missing && reading.has_other_data() {
            return Ok(self.select(self.probe().await?).await?);
        }
        Ok(reading)
    }

    /// Tries each signal by itself. A refusal is remembered, since it costs a connection.
    pub(super) async fn probe(&self) -> Result<Signals> {
        let access = async |signals: Signals| match self.select(signals).await {
            Ok(_) => Ok(Access::Readable),
            Err(failure) => access_after(failure),
        };
        let signals = Signals {
            data: access(Signals { data: Access::Readable, ..NEITHER }).await?,
            server: access(Signals { server: Access::Readable, ..NEITHER }).await?,
        };
        self.lock().signals = signals;
        Ok(signals)
    }

    /// Where a restore has left the mark twice, this gives a row that does not match.
    async fn select(&self, signals: Signals) -> Result<Reading, Failure> {
        let table = &*self.rows.table;
        let data = match signals.data {
            Access::Readable => format!("COALESCE({}, 0)", self.dialect.data_signal(table)),
            Access::Missing => "0".to_owned(),
            Access::Refused => "NULL".to_owned(),
        };
        let server = match signals.server {
            Access::Readable => {
                format!("{}, {}", self.dialect.server_signal(), self.dialect.arrival())
            }
            Access::Missing | Access::Refused => "NULL, NULL".to_owned(),
        };
        let name = &table.name;
        let number = format!("CASE WHEN {} THEN {} END", self.is_mark(), self.number());
        let description = if table.shape().description.is_some() { "description" } else { "NULL" };
        let age = table.timestamp().map_or("NULL".to_owned(), D::milliseconds_since);
        let sql = format!(
            "{}SELECT {number}, {description}, {age}, {data}, {server} FROM (SELECT 1) AS one \
             LEFT JOIN {name} AS leaf_mark ON {}",
            self.dialect.trial(),
            self.is_mark()
        );
        let rows: Vec<Row> = self.rows.pool.query(sql).await?;
        let readings = rows.iter().map(Reading::of);
        let worst = readings.max_by_key(|row| (row.has_other_data(), row.has_another_server()));
        Ok(worst.unwrap_or_default())
    }

    pub(super) fn has_wide_counter(&self) -> bool {
        self.rows.table.shape().largest >= Some(SIGNAL_LIMIT * SIGNAL_LIMIT)
    }

    /// An expression for the number in the mark's row.
    pub(super) fn number(&self) -> String {
        match self.rows.table.shape().description {
            Some(_) => self.dialect.leading_number("description"),
            None => self.rows.table.counter.clone(),
        }
    }

    pub(super) fn is_mark(&self) -> String {
        format!("{} = {}", self.rows.table.key_or_constant(), D::literal(MARK_NAME))
    }

    /// The `FROM` and `WHERE` of a query that has a row while the mark records the same signals as in
    /// this reading, and matches each that can be read. It runs in every reservation, so it is flat.
    pub(super) fn matches(&self, reading: &Reading) -> String {
        let table = &*self.rows.table;
        let name = &table.name;
        let is_mark = self.is_mark();
        let Some(mark) = &reading.mark else {
            return format!(
                "FROM (SELECT 1) AS one WHERE NOT EXISTS (SELECT 1 FROM {name} WHERE {is_mark})"
            );
        };
        let Signals { data, server } = self.lock().signals;
        let number = self.number();
        let (joined, data_part) = match data {
            Access::Readable if mark.data != 0 => {
                let (joined, signal) = self.dialect.joined_data_signal(table);
                (joined, format!("{signal} * {SIGNAL_LIMIT}"))
            }
            Access::Readable | Access::Missing => (String::new(), "0".to_owned()),
            Access::Refused => (String::new(), format!("{number} - MOD({number}, {SIGNAL_LIMIT})")),
        };
        let server_part = match server {
            Access::Readable if mark.server != 0 => self.dialect.server_signal().to_owned(),
            Access::Readable => "0".to_owned(),
            Access::Missing | Access::Refused => format!("MOD({number}, {SIGNAL_LIMIT})"),
        };
        format!(
            "FROM {name} AS leaf_mark{joined} WHERE {is_mark} \
             AND {number} = {data_part} + {server_part}"
        )
    }
}

/// A failure that may pass is an error, since it must not turn a part of the guard off.
fn access_after(failure: Failure) -> Result<Access> {
    match (failure.fault, failure.error.kind()) {
        (Fault::MissingTable, _) => Ok(Access::Missing),
        (Fault::NotInThisState, _) | (_, ErrorKind::Denied | ErrorKind::InvalidInput) => {
            Ok(Access::Refused)
        }
        _ => Err(failure.error),
    }
}
