//! The mark as a row, and what it says beside the server's signals. No I/O happens here.
//!
//! The mark's number is the data signal times 10^9, plus the server signal. Either is 0 if its writer
//! could not read it, and is then not compared. The number begins the row's description, where raising
//! every counter by hand leaves it alone. In a table without descriptions, it is the row's counter.

use std::time::Duration;

use leaf_core::backend::History;
use leaf_driver::LOOK_INTERVAL;

use super::dialect::{MarkDialect, Replication};
use crate::Row;

pub const SIGNAL_LIMIT: i64 = 1_000_000_000;
const DESCRIPTION: &str = " is Leaf's mark of history.";
const HEIRS: &str = " Lossless failovers lead to:";
/// As many as the description has room for.
const MAX_HEIRS: usize = 16;

#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Mark {
    pub data: i64,
    pub server: i64,
    pub heirs: Vec<i64>,
}

/// One row of the mark, beside the signals. Those that cannot be read are `None`.
#[derive(Clone, Debug, Default)]
pub(super) struct Reading {
    pub mark: Option<Mark>,
    /// 0 if what the signal reads is gone.
    pub data: Option<i64>,
    pub server: Option<i64>,
    pub arrival: Arrival,
    /// How long ago the mark was written, if the table keeps times.
    pub age: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(super) enum Arrival {
    Promoted,
    Recovered,
    #[default]
    Forgotten,
}

impl Mark {
    pub(super) fn number(&self) -> i64 {
        self.data * SIGNAL_LIMIT + self.server
    }

    /// What follows the number.
    pub(super) fn description(heirs: &[i64]) -> String {
        let list: String = heirs.iter().take(MAX_HEIRS).map(|heir| format!(" {heir}")).collect();
        format!("{DESCRIPTION}{}{list}", if heirs.is_empty() { "" } else { HEIRS })
    }
}

impl Reading {
    /// The row has the mark's number, the description, the age, the two signals and the arrival.
    pub fn of(row: &Row) -> Self {
        let [number, description, age, data, server, arrival] = row.cells();
        let heirs = description.text().and_then(|text| text.split_once(HEIRS));
        let heirs = heirs.map_or("", |(_, heirs)| heirs).split(' ').flat_map(str::parse).collect();
        Self {
            mark: number.int().map(|number| Mark {
                data: number / SIGNAL_LIMIT,
                server: number % SIGNAL_LIMIT,
                heirs,
            }),
            age: age.int().and_then(|age| age.try_into().ok()).map(Duration::from_millis),
            data: data.int(),
            server: server.int(),
            arrival: match arrival.text() {
                Some("promoted") => Arrival::Promoted,
                Some("recovered") => Arrival::Recovered,
                _ => Arrival::Forgotten,
            },
        }
    }

    /// Whether some process has just inserted the mark, and has yet to write the signals into it.
    pub fn is_being_made(&self) -> bool {
        self.mark.as_ref().is_some_and(|mark| mark.number() == 0)
            && self.age.is_none_or(|age| age < LOOK_INTERVAL)
    }

    /// Otherwise, rewriting the mark would drop a signal from it.
    pub fn shows_all_that_is_recorded(&self) -> bool {
        self.mark.as_ref().is_some_and(|mark| {
            (mark.data == 0 || self.data.is_some()) && (mark.server == 0 || self.server.is_some())
        })
    }

    pub fn has_other_data(&self) -> bool {
        self.mark.as_ref().is_some_and(|mark| differs(mark.data, self.data))
    }

    pub fn has_another_server(&self) -> bool {
        self.mark.as_ref().is_some_and(|mark| differs(mark.server, self.server))
    }

    /// `replication` is that of the server now, and matters only if that is another one.
    pub fn judge(
        &self,
        dialect: &dyn MarkDialect,
        replication: &Replication,
        has_lossless_failovers: bool,
    ) -> History {
        let Some(mark) = &self.mark else { return History::Unmarked };
        if self.has_other_data() {
            return History::Changed(format!(
                "the counters were restored from a dump or copied from another database (their \
                 mark is {}, and the server gives {})",
                mark.data,
                self.data.unwrap_or_default()
            ));
        }
        let server = self.server.unwrap_or_default();
        let is_lossless = match self.arrival {
            Arrival::Recovered => false,
            _ if has_lossless_failovers => true,
            Arrival::Promoted => dialect.is_heir(mark, server, replication),
            Arrival::Forgotten => false,
        };
        if self.has_another_server() && !is_lossless {
            return History::Changed(dialect.server_change(mark.server, server));
        }
        History::Intact
    }
}

fn differs(recorded: i64, now: Option<i64>) -> bool {
    recorded != 0 && now.is_some_and(|now| now != recorded)
}

#[cfg(test)]
mod tests;
