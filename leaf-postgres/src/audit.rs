use leaf_core::{
    Result,
    backend::{Audit, Finding},
};
use leaf_sql::{Pool, Table};

use crate::{catalog, connection::Postgres};

pub(crate) async fn audit(pool: &Pool<Postgres>, table: &Table) -> Result<Audit> {
    let (name, has_unique_key) = (&table.name, catalog::has_unique_key(table));
    let row = pool
        .query_row(format!(
            "SELECT split_part(current_setting('server_version'), ' ', 1),
                current_setting('fsync') = 'on', pg_is_in_recovery(),
                current_setting('synchronous_standby_names') <> ''
                    AND current_setting('synchronous_commit') <> 'local',
                EXISTS (SELECT FROM pg_stat_replication),
                (SELECT relpersistence = 'p' FROM pg_class WHERE oid = to_regclass('{name}')),
                {has_unique_key}"
        ))
        .await?;
    let [version, fsync, is_standby, is_synchronous, has_standbys, is_logged, has_unique_key] =
        row.cells();
    let syncing = if fsync.is_true() {
        Finding::safe("fsync is on, and every reservation commits synchronously")
    } else {
        Finding::at_risk("fsync is off, so power loss can lose commits", "set fsync = on")
    };
    let mut audit = Audit::new(format!("PostgreSQL {}", version.text().unwrap_or_default()))
        .with(syncing)
        .with(replication(is_standby.is_true(), is_synchronous.is_true(), has_standbys.is_true()));
    if is_logged.text().is_some() {
        let unlogged = Finding::unsafe_because(
            format!("{name} is unlogged, so a crash empties it"),
            format!("run ALTER TABLE {name} SET LOGGED"),
        );
        audit = audit
            .with_all((!is_logged.is_true()).then_some(unlogged))
            .with_all(table.lacks_unique_key().filter(|_| !has_unique_key.is_true()));
    }
    Ok(audit)
}

fn replication(is_standby: bool, is_synchronous: bool, has_standbys: bool) -> Finding {
    if is_standby {
        Finding::at_risk("the server is a read-only standby", "connect to the primary")
    } else if is_synchronous {
        Finding::safe("commits wait for a synchronous standby")
    } else if has_standbys {
        Finding::at_risk(
            "a standby is asynchronous, and may lack a reservation",
            "if it may be promoted, name it in synchronous_standby_names, and keep \
             synchronous_commit from being local",
        )
    } else {
        Finding::safe("no standby is connected")
    }
}
