//! A page of a table's rows, in an order that misses none.

use std::slice;

use leaf_core::{
    Key, Result,
    backend::{Page, PageRequest, only_result},
};

use crate::{
    Dialect, Fault, Row,
    driver::no_rows_on,
    rows::{Catalog, Rows, key_of},
    table::ONLY_KEY,
};

impl<D: Dialect> Rows<D> {
    pub async fn list(&self, request: &PageRequest) -> Result<Page> {
        let Some(column) = &self.table.key else {
            let key = Key::new(ONLY_KEY)?;
            let found =
                only_result(Ok(self.read(slice::from_ref(&key), Catalog::Ask).await?)).transpose();
            return Page::from_results(found.map(|found| (key, found)), None);
        };
        self.look_for_table().await?;
        // A cursor is text. A number or an enum sorts in another way, and without a unique index
        // a collation can call two keys equal, so that a page would end between them.
        let shape = self.table.shape();
        let order = if shape.has_text_key && shape.has_unique_key {
            column.clone()
        } else {
            D::key_bytes(column)
        };
        let filter = match request.cursor() {
            Some(cursor) => format!("{order} > {}", D::literal(&cursor.replace('\0', ""))),
            None => format!("{column} IS NOT NULL"),
        };
        let rows = self
            .select(&format!("WHERE {filter} ORDER BY {order} LIMIT {}", request.limit()))
            .await;
        let rows = no_rows_on(rows, &[Fault::MissingTable])?;
        let last = rows.iter().rev().find_map(key_of);
        let cursor = last.filter(|_| rows.len() >= request.limit()).map(str::to_owned);

        let is_same_key = |a: &Row, b: &Row| key_of(a) == key_of(b);
        let entry = |rows_of_key: &[Row]| {
            let key = Key::new(key_of(rows_of_key.first()?)?).ok()?;
            let row = self.only_row(&key, &rows_of_key.iter().collect::<Vec<_>>()).transpose()?;
            Some((key.clone(), row.and_then(|row| self.counter(key, row))))
        };
        Page::from_results(rows.chunk_by(is_same_key).filter_map(entry), cursor)
    }
}
