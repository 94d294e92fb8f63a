//! The SQL of the guard that differs between databases.

use super::mark::Mark;
use crate::{Answer, Table};

/// In every expression here, `leaf_mark` is the mark's row. A signal is a number from 1 to
/// 999,999,999.
pub trait MarkDialect: Sync {
    /// A signal that changes when the counters are restored from a dump.
    fn data_signal(&self, table: &Table) -> String;

    /// More tables for a `FROM`, and the data signal as an expression on those, where that is quicker
    /// than a subquery.
    fn joined_data_signal(&self, table: &Table) -> (String, String) {
        (String::new(), self.data_signal(table))
    }

    /// A signal that changes when another server takes over. It is NULL on a server that cannot
    /// say, because it takes no writes.
    fn server_signal(&self) -> &'static str;

    /// How this server came to take writes: `'promoted'` from a replica, `'recovered'` from a
    /// backup, or NULL if that is forgotten.
    fn arrival(&self) -> &'static str;

    /// The number that the text in `column` begins with, or else 0.
    fn leading_number(&self, column: &str) -> String;

    /// Commands to send ahead of a read of the mark, which fail if the server cannot run the guard.
    fn trial(&self) -> &'static str {
        ""
    }

    /// What the audit's answers say of the replicas of the server whose signal is given.
    fn replication(&self, answers: &[Answer], server: i64) -> Replication;

    /// Whether the mark shows that the failover to `server` was synchronous.
    fn is_heir(&self, mark: &Mark, server: i64, _now: &Replication) -> bool {
        mark.heirs.contains(&server)
    }

    /// The statements that make whatever the data signal reads beyond the counters' table.
    fn data_schema(&self, _table: &Table) -> Vec<String> {
        Vec::new()
    }

    /// Commands that write the present signals into the mark, if `renewal.condition` holds.
    fn renewal(&self, table: &Table, renewal: &Renewal<'_>) -> String;

    /// What a change of the server signal means, as in "a standby was promoted".
    fn server_change(&self, from: i64, to: i64) -> String;

    /// What lets this user read the data signal, and the server signal.
    fn remedies(&self, table: &Table) -> [String; 2];
}

#[derive(Default)]
pub struct Replication {
    /// The server signals that a lossless failover can lead to.
    pub heirs: Vec<i64>,
    /// Whether several servers take writes by turns, so that the server signal means nothing.
    pub is_a_cluster: bool,
    /// A condition that fails once synchronous replication is turned on or off.
    pub is_unchanged: Option<String>,
}

pub struct Renewal<'a> {
    /// Picks the mark's row.
    pub is_mark: &'a str,
    pub condition: &'a str,
    /// Without it, 0 is written in the data signal's place.
    pub has_data_signal: bool,
    /// A number and not an expression, which a statement-based replica would work out anew.
    pub server: i64,
    /// Gives the assignments that store the mark's number, from an expression for it.
    pub assign: &'a dyn Fn(&str) -> String,
}
