use leaf_core::{
    Result,
    backend::{Audit, Finding},
};
use leaf_sql::{Pool, Table};

use crate::{catalog, connection::Sqlite};

const FULL: i64 = 2;

pub(crate) async fn audit(pool: &Pool<Sqlite>, table: &Table) -> Result<Audit> {
    let path = pool.driver.path();
    if !path.exists() {
        let fact = format!("{} will be made with its first key", path.display());
        return Ok(Audit::new("SQLite").with(Finding::safe(fact)));
    }
    let has_unique_key = catalog::has_unique_key(table);
    let row = pool
        .query_row(format!(
            "SELECT sqlite_version(), journal_mode, synchronous, {has_unique_key}
             FROM pragma_journal_mode, pragma_synchronous"
        ))
        .await?;
    let [version, journal, synchronous, has_unique_key] = row.cells();
    let journal = journal.text().unwrap_or_default();
    let syncing = match synchronous.int() {
        Some(FULL..) => Finding::safe(format!("every commit is synced (journal_mode={journal})")),
        _ => Finding::at_risk("commits are not synced", "use a SQLite build that allows syncing"),
    };
    Ok(Audit::new(format!("SQLite {}", version.text().unwrap_or_default()))
        .with(syncing)
        .with_all(table.lacks_unique_key().filter(|_| !has_unique_key.is_true())))
}
