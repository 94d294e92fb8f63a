use leaf_core::{
    Result,
    backend::{Audit, Finding},
};
use leaf_sql::{Pool, Table};

use crate::{catalog, connection::MySql};

pub(crate) async fn audit(pool: &Pool<MySql>, table: &Table) -> Result<Audit> {
    let (engine_name, has_unique_key) = (catalog::engine(table), catalog::has_unique_key(table));
    let row = pool
        .query_row(format!(
            "SELECT VERSION(), @@innodb_flush_log_at_trx_commit, @@log_bin, @@sync_binlog,
                CONCAT(@@read_only) NOT IN ('0', 'OFF'), {engine_name}, {has_unique_key}"
        ))
        .await?;
    let [version, flush_mode, log_bin, sync_binlog, is_read_only, engine_name, has_unique_key] =
        row.cells();
    let version = version.text().unwrap_or_default();
    let is_mariadb = version.contains("MariaDB");
    let number = version.split('-').next().unwrap_or_default();
    let mut audit =
        Audit::new(format!("{} {number}", if is_mariadb { "MariaDB" } else { "MySQL" }))
            .with(flushing(flush_mode.int().unwrap_or_default()));
    if let Some(name) = engine_name.text() {
        let lacks_unique_key = table.lacks_unique_key().filter(|_| !has_unique_key.is_true());
        if !has_unique_key.is_true() {
            // It would miss a second row for the key that has another step.
            pool.driver.shortcut.close();
        }
        audit = audit.with(engine(table, name)).with_all(lacks_unique_key);
    }
    if log_bin.is_true() {
        audit = audit.with(replication(pool, is_mariadb).await?);
        if sync_binlog.int() != Some(1) {
            let fact = "the binary log is not synced, so power loss can roll a commit back";
            audit = audit.with(Finding::at_risk(fact, "set sync_binlog=1"));
        }
    }
    let read_only = Finding::at_risk("the server is read-only", "connect to the primary");
    Ok(audit.with_all(is_read_only.is_true().then_some(read_only)))
}

fn flushing(setting: i64) -> Finding {
    let fact = |effect: &str| format!("innodb_flush_log_at_trx_commit={setting} {effect}");
    match setting {
        0 => Finding::unsafe_because(fact("loses commits in a crash"), "set it to 1"),
        2 => Finding::at_risk(fact("loses commits on power loss"), "set it to 1"),
        _ => Finding::safe(fact("syncs every commit")),
    }
}

fn engine(table: &Table, engine: &str) -> Finding {
    let fact = |effect: &str| format!("{} uses {engine}{effect}", table.name);
    let remedy = format!("run ALTER TABLE {} ENGINE=InnoDB", table.name);
    match engine {
        "InnoDB" => Finding::safe(fact("")),
        "MEMORY" | "BLACKHOLE" => {
            Finding::unsafe_because(fact(", which a restart empties"), remedy)
        }
        _ => Finding::at_risk(fact(", which may lose commits on power loss"), remedy),
    }
}

async fn replication(pool: &Pool<MySql>, is_mariadb: bool) -> Result<Finding> {
    const REMEDY: &str = "if one may be promoted, turn on semi-synchronous replication";
    let status = pool.query_row(
        "SHOW GLOBAL STATUS WHERE Value = 'ON' AND Variable_name IN \
         ('Rpl_semi_sync_source_status', 'Rpl_semi_sync_master_status')",
    );
    if status.await?.first().text().is_some() {
        return semi_synchronous(pool).await;
    }
    Ok(match pool.query(if is_mariadb { "SHOW SLAVE HOSTS" } else { "SHOW REPLICAS" }).await {
        Ok(replicas) if replicas.is_empty() => Finding::safe("no replica is connected"),
        Ok(_) => Finding::at_risk("a replica is asynchronous, and may lack a reservation", REMEDY),
        Err(_) => Finding::at_risk("this user cannot see whether there are replicas", REMEDY),
    })
}

async fn semi_synchronous(pool: &Pool<MySql>) -> Result<Finding> {
    const HOUR_MS: i64 = 3_600_000;
    let timeout = pool.query_row(
        "SHOW GLOBAL VARIABLES WHERE Variable_name IN \
         ('rpl_semi_sync_source_timeout', 'rpl_semi_sync_master_timeout')",
    );
    let timeout = timeout.await?;
    let [name, milliseconds] = timeout.cells();
    Ok(match milliseconds.int().unwrap_or_default() {
        HOUR_MS.. => Finding::safe("commits wait for a semi-synchronous replica"),
        ms => Finding::at_risk(
            format!("replication turns asynchronous once a replica is silent for {ms} ms"),
            format!("set {} to 4294967295", name.text().unwrap_or("its timeout")),
        ),
    })
}
