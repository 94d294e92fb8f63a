use leaf_core::backend::{
    Audit, Finding,
    Safety::{AtRisk, Safe},
};
use leaf_driver::{judge_setting, look_alike_risk, trigger_risk};
use leaf_sql::{Answer, Row, Table};

use crate::catalog;

/// The second gives the relations that hold the rows: a view's tables, and a table's partitions.
pub(crate) fn queries(table: &Table) -> Vec<String> {
    let server = "SELECT version(), current_setting('fsync'), current_setting('full_page_writes'),
        coalesce(
            (SELECT min(extname::text) FROM pg_extension
                WHERE extname IN ('bdr', 'citus', 'pgactive', 'pglogical', 'spock')),
            CASE WHEN to_regproc('aurora_version') IS NOT NULL THEN 'Aurora'
                WHEN current_setting('neon.timeline_id', true) IS NOT NULL THEN 'Neon' END),
        pg_is_in_recovery(), current_setting('synchronous_commit'),
        current_setting('synchronous_standby_names'), current_setting('archive_mode') <> 'off',
        (SELECT count(*) FROM pg_stat_replication),
        (SELECT count(*) FROM pg_replication_slots WHERE NOT active)";
    let holders = format!(
        "WITH RECURSIVE holders (oid) AS (
            SELECT to_regclass('{}')::oid
            UNION SELECT part FROM holders, LATERAL (
                SELECT inhrelid AS part FROM pg_inherits WHERE inhparent = holders.oid
                UNION ALL SELECT refobjid FROM pg_rewrite JOIN pg_depend ON objid = pg_rewrite.oid
                    WHERE ev_class = holders.oid AND classid = 'pg_rewrite'::regclass
                    AND refclassid = 'pg_class'::regclass) AS parts)
        SELECT oid::regclass::text, relkind::text, relpersistence::text,
            (SELECT amname FROM pg_am WHERE pg_am.oid = relam),
            EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = pg_class.oid), {},
            (relhasrules AND relkind <> 'v')
                OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = pg_class.oid AND NOT tgisinternal)
        FROM holders JOIN pg_class USING (oid)",
        table.name,
        catalog::has_unique_key(table)
    );
    vec![server.to_owned(), holders]
}

pub(crate) fn judge_answers(table: &Table, answers: &[Answer]) -> Audit {
    let [Some(server), holders] = answers else {
        let unknown = look_alike_risk("a server that hides its settings", "PostgreSQL");
        return Audit::new("PostgreSQL").with(unknown);
    };
    let server = server.first().cloned().unwrap_or_default();
    let [version, fsync, full_page_writes, extension] = server.cells();
    let version = version.text().unwrap_or_default();
    let name = version.split(' ').take(2).collect::<Vec<_>>().join(" ");
    let is_plain = name.starts_with("PostgreSQL ")
        && !["-YB-", "Greenplum", "Redshift"].iter().any(|mark| version.contains(mark));
    let imitation = extension.text().or((!is_plain).then_some(version));
    let syncing = [
        ("on", Safe, "every reservation commits synchronously"),
        ("off", AtRisk, "power loss can lose commits"),
    ];
    let pages =
        [("on", Safe, "a torn page is repaired"), ("off", AtRisk, "power loss can tear a page")];
    let audit = Audit::new(name)
        .with(judge_setting("fsync", fsync.text(), &syncing, "set fsync = on"))
        .with(judge_setting("full_page_writes", full_page_writes.text(), &pages, "turn it on"))
        .with_all(imitation.map(|server| look_alike_risk(server, "PostgreSQL")))
        .with(replication(&server));
    let Some(holders) = holders else {
        let fact = format!("the audit cannot see what kind of table {} is", table.name);
        return audit.with(Finding::at_risk(fact, "let this user read the catalog"));
    };
    let lacks_unique_key = holders
        .first()
        .map(Row::cells)
        .is_some_and(|[_, _, _, _, _, is_unique]| !is_unique.is_true());
    audit
        .with_all(holders.iter().filter_map(holder))
        .with_all(table.lacks_unique_key().filter(|_| lacks_unique_key))
}

fn holder(row: &Row) -> Option<Finding> {
    let [name, kind, persistence, method, is_subscribed, _has_unique_key, has_trigger] =
        row.cells();
    let name = name.text().unwrap_or_default();
    match (kind.text(), persistence.text(), method.text()) {
        (Some("r"), Some("u"), _) => Some(Finding::unsafe_because(
            format!("{name} is unlogged, so a crash empties it"),
            format!("run ALTER TABLE {name} SET LOGGED"),
        )),
        _ if is_subscribed.is_true() => Some(Finding::at_risk(
            format!("{name} is a subscriber's copy, whose publisher can give the same IDs"),
            "connect to the publisher, or drop the subscription",
        )),
        _ if has_trigger.is_true() => Some(trigger_risk(name)),
        // The rows of a view or a partitioned table are in the other holders.
        (Some("r"), Some("p"), Some("heap") | None) | (Some("v" | "p"), ..) => None,
        _ => Some(Finding::at_risk(
            format!("{name} is not a plain table, so the audit cannot tell what keeps its rows"),
            "use a plain, logged table",
        )),
    }
}

/// `synchronous_standby_names`, and whether commits wait for every standby that could be promoted.
pub(crate) fn synchronous_standbys(answers: &[Answer]) -> Option<(&str, bool)> {
    let server = answers.first()?.as_ref()?.first()?;
    let [_, _, _, _, _, _, names] = server.cells();
    let names = names.text()?;
    Some((names, !names.is_empty() && replication(server).safety() == Safe))
}

fn replication(server: &Row) -> Finding {
    const REMEDY: &str = "have synchronous_standby_names wait for all that may be promoted, with \
                          synchronous_commit not local";
    let [_, _, _, _, is_standby, commit_mode, names, archives, connected, idle_slots] =
        server.cells();
    if is_standby.is_true() {
        return Finding::at_risk("the server is a read-only standby", "connect to the primary");
    }
    let (awaited, named) = count_standbys(names.text().unwrap_or_default());
    // Each reservation turns `off` into `on`.
    let waits = matches!(commit_mode.text(), Some("on" | "off" | "remote_write" | "remote_apply"));
    let awaited = if waits { awaited } else { 0 };
    let seen = connected.int().unwrap_or_default() + idle_slots.int().unwrap_or_default();
    match seen.max(named) {
        0 if archives.is_true() => Finding::at_risk_of_a_stop(
            "WAL is archived, and a standby that is fed from it would lag",
            REMEDY,
        ),
        0 => Finding::safe("no standby is connected, named or has a slot"),
        known if awaited >= known => Finding::safe("commits wait for every synchronous standby"),
        known => Finding::at_risk_of_a_stop(
            format!(
                "commits wait for {awaited} of {known} standbys and replication slots, so one that \
                 is asynchronous may lack a reservation"
            ),
            REMEDY,
        ),
    }
}

/// How many standbys a commit waits for, and how many are named, by `synchronous_standby_names`.
fn count_standbys(names: &str) -> (i64, i64) {
    let named = names.split(',').filter(|name| !name.trim().is_empty()).count() as i64;
    let number = |(head, _): (&str, &str)| head.split_whitespace().last()?.parse().ok();
    (names.split_once('(').and_then(number).unwrap_or(named.min(1)), named)
}

#[test]
fn standbys_are_counted_in_every_spelling() {
    for (names, counts) in [
        ("", (0, 0)),
        ("*", (1, 1)),
        ("a, b", (1, 2)),
        ("2 (a, b)", (2, 2)),
        ("ANY 2(a, b, c)", (2, 3)),
        ("first 1 (*)", (1, 1)),
    ] {
        assert_eq!(count_standbys(names), counts, "{names}");
    }
}
