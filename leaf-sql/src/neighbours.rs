use leaf_core::{ErrorKind, Result, backend::Neighbour};
use leaf_driver::{counter_columns, recognise_table, refuse_near_misses};

use crate::{Dialect, Fault, Pool, Row, Table, driver::no_rows_on};

/// The tables in the database that hold counters, as far as this user can see them.
pub(crate) async fn neighbours<D: Dialect>(pool: &Pool<D>) -> Result<Vec<Neighbour>> {
    let counters: Vec<String> =
        counter_columns().map(|name| Table::literal(&name.to_lowercase())).collect();
    let rows = pool.query(D::tables_with(&counters.join(","))).await;
    let rows = no_rows_on(rows, &[Fault::MissingTable, Fault::Other(ErrorKind::Denied)])?;
    let table = |rows: &[Row]| {
        let columns: Vec<&str> =
            rows.iter().map(Row::cells).filter_map(|[_table, column]| column.text()).collect();
        let name = rows.first()?.first().text()?;
        recognise_table(name, &columns, D::LAYOUTS)
            .or_else(|| with_other_case(name, &columns, D::LAYOUTS))
    };
    Ok(rows.chunk_by(|a, b| a.first().text() == b.first().text()).filter_map(table).collect())
}

/// PostgreSQL keeps the case of names that were quoted, and the named layouts then miss them.
fn with_other_case(name: &str, columns: &[&str], layouts: &[&str]) -> Option<Neighbour> {
    let lower: Vec<String> = columns.iter().map(|column| column.to_lowercase()).collect();
    let lower: Vec<&str> = lower.iter().map(String::as_str).collect();
    recognise_table(name, &lower, layouts)?;
    let reason = "its columns are not in lower case, so name them with leaf_layout=custom";
    Some(Neighbour::unshareable(name, "a known layout", reason))
}

/// Says so if the store's own table is another allocator's, which a bare SQL error would not.
pub(crate) async fn refuse_another_shape<D: Dialect>(pool: &Pool<D>) -> Result<()> {
    let table = pool.config.table();
    let layout = pool.config.layout().name();
    let asked_for = format!("leaf_layout={layout}&");
    let mut here = neighbours(pool).await?;
    here.retain(|found| {
        layout != "custom"
            && found.name() == table
            && found.parameters().is_none_or(|parameters| !parameters.starts_with(&asked_for))
    });
    refuse_near_misses(&pool.config, &here)
}
