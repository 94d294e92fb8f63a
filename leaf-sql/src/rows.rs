//! A table of counters: what it allows, and how its rows are read.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use leaf_core::{
    Error, ErrorKind, Key, Result,
    backend::{BatchResult, Config, Counter, Request, Reservation},
};

use crate::{Advance, Cell, Dialect, Failure, Fault, Pool, Row, Table, driver::no_rows_on};

pub(crate) struct Rows<D: Dialect> {
    pub pool: Pool<D>,
    pub table: Arc<Table>,
    was_missing: AtomicBool,
}

/// Whether a read of keys also asks the catalog what the table now allows, which costs MySQL as much
/// as reading 400 rows.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Catalog {
    Ask,
    /// Only if the counter's column has fewer than 64 bits, since it may have been widened.
    AskIfNarrow,
}

impl<D: Dialect> Rows<D> {
    pub async fn connect(driver: D, config: Config) -> Result<Self> {
        let new_table = || Table::new(&config, D::QUOTE, D::UNIX_TIME);
        let mut pool = Pool::new(driver, config.clone(), Arc::new(new_table()));
        if let Some(schema) = D::greet(&pool, &pool.table).await? {
            pool.table = Arc::new(new_table().in_schema(&schema));
        }
        Ok(Self { table: Arc::clone(&pool.table), pool, was_missing: false.into() })
    }

    pub fn takes_batches(&self) -> bool {
        self.table.takes_batches()
    }

    /// Learns the table's columns, unless they are known or it is still missing.
    pub async fn look_for_table(&self) -> Result<(), Failure> {
        if self.table.shape().largest.is_some() {
            return Ok(());
        }
        let rows = self.pool.query(D::describe(&self.table)).await;
        match no_rows_on(rows, &[Fault::MissingTable])?.pop() {
            Some(description) if description.first().text().is_some() => self.learn(&description),
            _ => {
                self.was_missing.store(true, Relaxed);
                Ok(())
            }
        }
    }

    /// Selects the counter, the step, the description, the key and the delta.
    fn select_sql(&self, select: &str, clauses: &str) -> String {
        let table = &self.table;
        let has_description = table.is_leaf_alloc && table.shape().description.is_some();
        format!(
            "{select} {counter}, {step}, {description}, {key}, {delta} FROM {name} AS leaf_row {clauses}",
            counter = D::read(&table.counter),
            step = table.step_or_null(),
            description = if has_description { "description" } else { "NULL" },
            key = D::key_text(&table.key_or_constant()),
            delta = table.delta.unwrap_or("NULL"),
            name = table.name,
        )
    }

    /// Selects rows, and in the same round trip learns what the table now allows.
    pub async fn select(&self, clauses: &str) -> Result<Vec<Row>, Failure> {
        self.query_and_learn(self.select_sql("SELECT", clauses)).await
    }

    pub async fn learn_again(&self) -> Result<(), Failure> {
        self.select("WHERE 1 = 0").await.map(drop)
    }

    async fn query_and_learn(&self, sql: String) -> Result<Vec<Row>, Failure> {
        let mut rows = self.pool.query(format!("{sql}; {}", D::describe(&self.table))).await?;
        self.learn(&rows.pop().unwrap_or_default())?;
        Ok(rows)
    }

    /// Reads different keys.
    pub async fn read(&self, keys: &[Key], catalog: Catalog) -> BatchResult<Option<Counter>> {
        let rows = no_rows_on(self.select_keys("", keys, catalog).await, &[Fault::MissingTable])?;
        Ok(self.counters(keys, &rows))
    }

    /// [`read`](Self::read), if the guard's condition holds in the same round trip.
    pub async fn read_if(
        &self,
        keys: &[Key],
        catalog: Catalog,
        condition: &str,
    ) -> Result<Option<Vec<Result<Option<Counter>>>>> {
        let check = format!("SELECT COUNT(*) > 0 {condition}; ");
        let rows = self.select_keys(&check, keys, catalog).await;
        let rows = no_rows_on(rows, &[Fault::MissingTable, Fault::UnknownSetting])?;
        let holds = rows.split_first().filter(|(verdict, _)| verdict.first().is_true());
        Ok(holds.map(|(_, rows)| self.counters(keys, rows)))
    }

    async fn select_keys(
        &self,
        before: &str,
        keys: &[Key],
        catalog: Catalog,
    ) -> Result<Vec<Row>, Failure> {
        self.look_for_table().await?;
        let filter = format!("WHERE {}", D::rows_of_keys(&self.table, keys.iter()));
        let sql = format!("{before}{}", self.select_sql(D::SELECT_BY_KEY, &filter));
        if catalog == Catalog::AskIfNarrow && self.table.shape().largest == Some(i64::MAX) {
            self.pool.query(sql).await
        } else {
            self.query_and_learn(sql).await
        }
    }

    fn counters(&self, keys: &[Key], rows: &[Row]) -> Vec<Result<Option<Counter>>> {
        // The column's collation may have matched more than was asked for.
        let found = by_key(rows, key_of);
        let counter = |key: &Key| {
            let row = self.only_row(key, found.get(key.as_str()).map_or(&[], Vec::as_slice))?;
            row.map(|row| self.counter(key.clone(), row)).transpose()
        };
        keys.iter().map(counter).collect()
    }

    fn learn(&self, description: &Row) -> Result<(), Failure> {
        if self.was_missing.swap(false, Relaxed) {
            // The idle connections were audited while the table was missing.
            self.pool.close_idle();
        }
        Ok(self.table.learn(description)?)
    }

    /// What a request asks of its row. `None` if no counter could meet it.
    pub fn advance_for<'a>(&self, request: &'a Request) -> Option<Advance<'a>> {
        let highest = request.clone().with_ceiling(self.table.ceiling()).highest_start();
        let key = request.key();
        let size = request.size().cast_signed();
        let floor = request.floor();
        let offset = self.table.holds.offset();
        (highest >= floor).then(|| Advance {
            key,
            size,
            lowest: floor - offset,
            highest: highest - offset,
        })
    }

    /// The range that an advance gave, from the rows that it changed.
    pub fn granted(&self, request: &Request, rows: &[&Row]) -> Result<Option<Reservation>> {
        let Some(row) = self.only_row(request.key(), rows)? else { return Ok(None) };
        let [stored, step] = row.cells();
        let end = self.next_id(request.key(), stored)?;
        Ok(Some(
            Reservation::granted(end - request.size().cast_signed()..end).with_step(step.int()),
        ))
    }

    pub fn counter(&self, key: Key, row: &Row) -> Result<Counter> {
        let [stored, step, description, _key, delta] = row.cells();
        if let Some(delta @ 2..) = delta.int() {
            let message = format!(
                "key {key:?} has the delta {delta}, so tinyid gives most of its IDs to other \
                 databases: stop tinyid on all, set delta to 1, and raise this counter above theirs"
            );
            return Err(Error::new(ErrorKind::InvalidData, message));
        }
        let next_id = self.next_id(&key, stored)?;
        let counter = Counter::new(key, next_id).with_ceiling(self.table.ceiling());
        Ok(counter.with_step(step.int()).with_description(description.text().map(str::to_owned)))
    }

    pub fn only_row<'a>(&self, key: &Key, rows: &[&'a Row]) -> Result<Option<&'a Row>> {
        if rows.len() <= 1 {
            return Ok(rows.first().copied());
        }
        let name = &self.table.name;
        let count = rows.len();
        let message = format!("{name} has {count} rows for key {key:?}: keep only the highest");
        Err(Error::new(ErrorKind::InvalidData, message))
    }

    fn next_id(&self, key: &Key, stored: Cell<'_>) -> Result<i64> {
        let next_id = stored.int().and_then(|stored| self.table.holds.next_id(stored));
        next_id.ok_or_else(|| Error::invalid_counter(key, stored.text().unwrap_or("NULL")))
    }
}

/// The key of a row from [`Rows::select`].
pub(crate) fn key_of(row: &Row) -> Option<&str> {
    let [_counter, _step, _description, key] = row.cells();
    key.text()
}

pub(crate) fn by_key(rows: &[Row], key_of: fn(&Row) -> Option<&str>) -> HashMap<&str, Vec<&Row>> {
    let mut groups: HashMap<&str, Vec<&Row>> = HashMap::with_capacity(rows.len());
    for (key, row) in rows.iter().filter_map(|row| Some((key_of(row)?, row))) {
        groups.entry(key).or_default().push(row);
    }
    groups
}
