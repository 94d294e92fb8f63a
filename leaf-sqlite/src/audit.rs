use leaf_core::{
    Result,
    backend::{Audit, Finding},
};
use leaf_sql::{Pool, Table};

use crate::connection::Sqlite;

const FULL: i64 = 2;

pub(crate) async fn audit(pool: &Pool<Sqlite>, table: &Table) -> Result<Audit> {
    let path = pool.driver.path();
    if !path.exists() {
        let fact = format!("{} will be made with its first key", path.display());
        return Ok(Audit::new("SQLite").with(Finding::safe(fact)));
    }
    let (name, key) =
        (table.literals().1, Table::literal(table.key.as_deref().unwrap_or_default()));
    let row = pool
        .query_row(format!(
            "SELECT sqlite_version(), journal_mode, synchronous,
                (SELECT count(*) FROM pragma_table_info({name})) = 0
                OR (SELECT group_concat(name) FROM pragma_table_info({name}) WHERE pk) = {key}
                OR EXISTS (SELECT 1 FROM pragma_index_list({name}) AS i
                    WHERE i.\"unique\" AND NOT i.partial
                    AND (SELECT group_concat(name) FROM pragma_index_info(i.name)) = {key})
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
