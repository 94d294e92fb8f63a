use leaf_core::{
    Result,
    backend::{Audit, Finding},
};
use leaf_sql::{Pool, Table};

use crate::connection::Postgres;

pub(crate) async fn audit(pool: &Pool<Postgres>, table: &Table) -> Result<Audit> {
    let (name, key) = (&table.name, Table::literal(table.key.as_deref().unwrap_or_default()));
    let row = pool
        .query_row(format!(
            "SELECT split_part(current_setting('server_version'), ' ', 1),
                current_setting('fsync') = 'on', pg_is_in_recovery(),
                current_setting('synchronous_standby_names') <> ''
                    AND current_setting('synchronous_commit') <> 'local',
                EXISTS (SELECT FROM pg_stat_replication),
                (SELECT relpersistence = 'p' FROM pg_class WHERE oid = to_regclass('{name}')),
                EXISTS (SELECT FROM pg_index JOIN pg_attribute ON attrelid = indrelid
                    WHERE indrelid = to_regclass('{name}') AND indisunique AND indpred IS NULL
                    AND indnkeyatts = 1 AND attnum = indkey[0] AND attname = {key})"
        ))
        .await?;
    let holds = |column: usize| row.text(column) == Some("t");
    let syncing = if holds(1) {
        Finding::safe("fsync is on, and every reservation commits synchronously")
    } else {
        Finding::at_risk("fsync is off, so power loss can lose commits", "set fsync = on")
    };
    let mut audit = Audit::new(format!("PostgreSQL {}", row.text(0).unwrap_or_default()))
        .with(syncing)
        .with(replication(holds(2), holds(3), holds(4)));
    if row.text(5).is_some() {
        let unlogged = Finding::unsafe_because(
            format!("{name} is unlogged, so a crash empties it"),
            format!("run ALTER TABLE {name} SET LOGGED"),
        );
        audit = audit
            .with_all((!holds(5)).then_some(unlogged))
            .with_all(table.lacks_unique_key().filter(|_| !holds(6)));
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
