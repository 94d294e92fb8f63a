//! What PostgreSQL shows of its history.

use leaf_sql::{Answer, Mark, MarkDialect, Renewal, Replication, SIGNAL_LIMIT, Table};

use crate::{audit::synchronous_standbys, connection::escaped_literal, store::SYNC};

pub(crate) struct Timelines;

impl MarkDialect for Timelines {
    /// A restore writes the mark in another transaction, which changes its `xmin`. `VACUUM` does not.
    fn data_signal(&self, _: &Table) -> String {
        origin("leaf_mark.xmin::text::bigint")
    }

    /// The timeline. `pg_control_checkpoint()` would still give the old one just after a promotion.
    fn server_signal(&self) -> &'static str {
        "CASE WHEN NOT pg_is_in_recovery() \
         THEN ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::bigint END"
    }

    /// The server forgets both positions when it restarts.
    fn arrival(&self) -> &'static str {
        "CASE WHEN pg_last_wal_receive_lsn() IS NOT NULL THEN 'promoted' \
         WHEN pg_last_wal_replay_lsn() IS NOT NULL THEN 'recovered' END"
    }

    fn leading_number(&self, column: &str) -> String {
        format!("COALESCE(substring({column} FROM '^[0-9]{{1,18}}')::bigint, 0)")
    }

    fn replication(&self, answers: &[Answer], timeline: i64) -> Replication {
        let Some((names, is_synchronous)) = synchronous_standbys(answers) else {
            return Replication::default();
        };
        let names = escaped_literal(names);
        Replication {
            heirs: if is_synchronous { vec![timeline + 1] } else { Vec::new() },
            is_a_cluster: false,
            is_unchanged: Some(format!("current_setting('synchronous_standby_names') = {names}")),
        }
    }

    /// An idle store can miss several failovers. That counts as lossless if replication is
    /// synchronous at both ends.
    fn is_heir(&self, mark: &Mark, timeline: i64, now: &Replication) -> bool {
        mark.heirs
            .iter()
            .any(|&heir| timeline == heir || (timeline > heir && !now.heirs.is_empty()))
    }

    fn renewal(&self, table: &Table, renewal: &Renewal<'_>) -> String {
        let name = &table.name;
        let Renewal { is_mark, condition, has_data_signal, server, assign } = renewal;
        // The low half of this transaction's number becomes the row's `xmin`.
        let data =
            if *has_data_signal { origin("txid_current() % 4294967296") } else { "0".into() };
        let assignments = assign(&format!("{data} * {SIGNAL_LIMIT} + {server}"));
        format!(
            "UPDATE {name} AS leaf_mark SET {assignments} WHERE {is_mark} AND {condition} RETURNING {SYNC}"
        )
    }

    fn server_change(&self, from: i64, to: i64) -> String {
        format!(
            "the timeline went from {from} to {to}: a standby was promoted that may have lacked \
             writes, or a backup was recovered"
        )
    }

    fn remedies(&self, _: &Table) -> [String; 2] {
        [
            "name a plain table, and let this user run pg_control_system()".to_owned(),
            "let this user run pg_current_wal_lsn() and pg_walfile_name(), or on Aurora with no \
             Global Database add leaf_failovers=lossless"
                .to_owned(),
        ]
    }
}

/// Mixes a transaction's number with the cluster and the database. Numbers and OIDs alone are the
/// same in any two fresh clusters, and a database made from a template keeps every `xmin`.
fn origin(transaction: &str) -> String {
    const CLUSTER: &str = "abs((pg_control_system()).system_identifier % 1000000007)";
    const DATABASE: &str = "SELECT oid::bigint FROM pg_database WHERE datname = current_database()";
    // Neon restores a branch by making another, with the same cluster, timeline and rows.
    const BRANCH: &str =
        "coalesce(abs(hashtext(current_setting('neon.timeline_id', true))::bigint), 0)";
    format!(
        "((({CLUSTER}) + ({DATABASE}) * 1000003 + {BRANCH} + {transaction}) % {} + 1)",
        SIGNAL_LIMIT - 1
    )
}

#[test]
fn a_later_timeline_is_an_heir_only_if_it_is_synchronous_too() {
    let mark = Mark { heirs: vec![3], ..Mark::default() };
    let synchronous = Replication { heirs: vec![9], ..Replication::default() };
    let heirs =
        |now: &Replication| [2, 3, 4].map(|timeline| Timelines.is_heir(&mark, timeline, now));
    assert_eq!(heirs(&Replication::default()), [false, true, false]);
    assert_eq!(heirs(&synchronous), [false, true, true]);
    assert!(!Timelines.is_heir(&Mark::default(), 3, &synchronous));
}
