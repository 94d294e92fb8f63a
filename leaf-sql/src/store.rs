use std::{
    fmt,
    sync::atomic::{AtomicI64, Ordering::Relaxed},
};

use leaf_core::{
    Error, ErrorKind, Key, NewKey, Result,
    backend::{
        Audit, Change, Config, Counter, Page, PageRequest, Request, Reservation, SegmentStore,
        async_trait,
    },
};

use crate::{
    Advance, Cell, Dialect, Failure, Fault, Pool, Row, Statement, Table, column::largest_number,
};

/// The key of a table that has no key column.
const ONLY_KEY: &str = "default";
/// A refused range fits after all only if someone has just changed the row or the column.
const MAX_TRIES: u32 = 4;

pub struct SqlStore<D: Dialect> {
    pool: Pool<D>,
    table: Table,
    /// The highest ID that the counter's column allowed when last read, or 0 before that.
    ceiling: AtomicI64,
}

#[async_trait]
impl<D: Dialect> SegmentStore for SqlStore<D> {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        for _ in 0..MAX_TRIES {
            if let Some(granted) = self.advance(request).await? {
                return Ok(granted);
            }
            let key = request.key();
            let counter = self.get(key).await?.ok_or_else(|| Error::unknown_key(key))?;
            let answer = request.against(&counter);
            if answer.range().is_none() {
                return Ok(answer);
            }
        }
        let message = format!(
            "{} lets key {:?} be read but not updated: check its triggers and row policies",
            self.table.name,
            request.key()
        );
        Err(Error::new(ErrorKind::Denied, message))
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        new.validate()?;
        // Read first, so that a user who may not insert can still open a key this way.
        if self.get(key).await?.is_some() {
            return Ok(false);
        }
        let insert = self.insert(key, new)?;
        let mut result = self.pool.run(&insert).await;
        if self.table.is_leaf_alloc && is(&result, Fault::MissingTable) {
            let made = D::make_table(&self.pool, &self.table).await;
            if !is(&made, Fault::Duplicate) {
                made?;
            }
            result = self.pool.run(&insert).await;
        }
        let created = !no_rows_on(result, &[Fault::Duplicate])?.is_empty();
        if created || self.get(key).await?.is_some() {
            return Ok(created);
        }
        Err(Error::invalid(format!(
            "the collation of {} takes key {key:?} for one that it already has: use that \
             spelling, or make the key column binary",
            self.table.name
        )))
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        let select = Statement::new(format!("{} WHERE {}", self.select(), self.is_key()));
        let rows = self.pool.run(&select.text(key.as_str())).await;
        let Some(row) = self.only_row(key, no_rows_on(rows, &[Fault::MissingTable])?)? else {
            return Ok(None);
        };
        self.counter(key.clone(), &row, self.read_ceiling().await?).map(Some)
    }

    async fn list(&self, request: &PageRequest) -> Result<Page> {
        let Some(column) = &self.table.key else {
            return Ok(Page::new(Vec::from_iter(self.get(&Key::new(ONLY_KEY)?).await?), None));
        };
        let sql = format!("{} WHERE {column} > ?1 ORDER BY {column} LIMIT ?2", self.select());
        let select = Statement::new(sql).text(request.cursor().unwrap_or_default());
        let rows = self.pool.run(&select.int(request.limit() as i64)).await;
        let rows = no_rows_on(rows, &[Fault::MissingTable])?;
        if rows.is_empty() {
            return Ok(Page::default());
        }
        let ceiling = self.read_ceiling().await?;
        let named = rows.iter().filter_map(|row| Some((Key::new(key_of(row)?).ok()?, row)));
        let counters = named.map(|(key, row)| self.counter(key, row, ceiling));
        let last = rows.iter().rev().find_map(key_of);
        let cursor = last.filter(|_| rows.len() >= request.limit()).map(str::to_owned);
        Ok(Page::new(counters.collect::<Result<_>>()?, cursor))
    }

    async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        change.validate()?;
        let Table { name, counter, step, holds, .. } = &self.table;
        let mut set = format!("{counter} = CASE WHEN {counter} < ?2 THEN ?2 ELSE {counter} END");
        if change.step().is_some() {
            let step = step
                .as_ref()
                .ok_or_else(|| Error::invalid(format!("{name} has no step column")))?;
            set += &format!(", {step} = ?3");
        }
        let sql = format!("UPDATE {name} SET {set}{} WHERE {}", self.table.touch(), self.is_key());
        let least = change.next_id().map_or(i64::MIN + 1, |next_id| next_id - holds.offset());
        let mut update = Statement::new(D::update(&sql)).text(key.as_str()).int(least);
        if let Some(step) = change.step() {
            update = update.int(step);
        }
        no_rows_on(self.pool.run(&update).await, &[Fault::MissingTable])?;
        self.get(key).await?.ok_or_else(|| Error::unknown_key(key))
    }

    async fn audit(&self) -> Result<Audit> {
        // This names a wrong table or column now, and not as an unknown key later.
        let probe = self.pool.query(format!("{} WHERE 1 = 0", self.select())).await;
        if !(self.table.is_leaf_alloc && is(&probe, Fault::MissingTable)) {
            probe?;
            self.read_ceiling().await?;
        }
        D::audit(&self.pool, &self.table).await
    }
}

impl<D: Dialect> SqlStore<D> {
    pub fn new(driver: D, config: Config) -> Self {
        let table = Table::new(&config, D::QUOTE);
        Self { pool: Pool::new(driver, config), table, ceiling: AtomicI64::new(0) }
    }

    /// `None` if no row passed the guard, for whatever reason.
    async fn advance(&self, request: &Request) -> Result<Option<Reservation>> {
        let Table { counter, holds, .. } = &self.table;
        let (key, size) = (request.key(), request.size().cast_signed());
        let highest = request.clone().with_ceiling(self.ceiling.load(Relaxed)).highest_start();
        if highest < 0 {
            return Ok(None);
        }
        let (lowest, highest) = (-holds.offset(), highest - holds.offset());
        let guard = format!("{} AND {counter} BETWEEN {lowest} AND ?3", self.is_key());
        let by = Advance { key, size, highest, guard };
        let rows = D::advance(&self.pool, &self.table, &by).await;
        let rows = no_rows_on(rows, &[Fault::MissingTable, Fault::OutOfRange])?;
        let Some(row) = self.only_row(key, rows)? else { return Ok(None) };
        let [stored, step] = row.cells();
        let end = self.next_id(key, stored)?;
        Ok(Some(Reservation::granted(end - size..end).with_step(step.int())))
    }

    fn insert(&self, key: &Key, new: &NewKey) -> Result<Statement> {
        let Table { name, counter, step, holds, .. } = &self.table;
        let Some(column) = &self.table.key else {
            return Err(Error::invalid(format!(
                "keys cannot be created in {name}: its one row is the key {ONLY_KEY:?}"
            )));
        };
        let (columns, values) = match step {
            Some(step) if self.table.is_leaf_alloc => {
                (format!(", {step}, description"), ", ?3, ?4")
            }
            Some(step) => (format!(", {step}"), ", ?3"),
            None => (String::new(), ""),
        };
        let sql = format!(
            "INSERT INTO {name} ({column}, {counter}{columns}) SELECT ?1, ?2{values} \
             FROM (SELECT 1) AS one WHERE NOT EXISTS (SELECT 1 FROM {name} WHERE {column} = ?1)"
        );
        let insert = Statement::new(D::insert(&sql)).text(key.as_str());
        Ok(insert.int(new.first_id() - holds.offset()).int(new.step()).text(new.description()))
    }

    fn is_key(&self) -> String {
        match &self.table.key {
            Some(column) => D::is_key(column),
            None => D::is_key(&format!("'{ONLY_KEY}'")),
        }
    }

    /// Selects the counter, the step, the description and the key.
    fn select(&self) -> String {
        let table = &self.table;
        let (counter, step) = (D::read(&table.counter), table.step_or_null());
        let description = if table.is_leaf_alloc { "description" } else { "NULL" };
        let key = table.key.as_deref().unwrap_or("NULL");
        format!("SELECT {counter}, {step}, {description}, {key} FROM {}", table.name)
    }

    async fn read_ceiling(&self) -> Result<i64> {
        let Table { name, counter, holds, .. } = &self.table;
        let mut largest = i64::MAX;
        if let Some(query) = D::counter_type(&self.table) {
            let row = self.pool.query_row(query).await?;
            let found = row.first().text().unwrap_or("of an unknown type");
            largest = largest_number(found).ok_or_else(|| {
                let message = format!("{counter} of {name} is {found}: make it a BIGINT");
                Error::new(ErrorKind::InvalidData, message)
            })?;
        }
        let ceiling = largest - 1 + holds.offset();
        self.ceiling.store(ceiling, Relaxed);
        Ok(ceiling)
    }

    fn only_row(&self, key: &Key, mut rows: Vec<Row>) -> Result<Option<Row>> {
        if rows.len() <= 1 {
            return Ok(rows.pop());
        }
        let (name, count) = (&self.table.name, rows.len());
        let message = format!("{name} has {count} rows for key {key:?}: keep only the highest");
        Err(Error::new(ErrorKind::InvalidData, message))
    }

    fn next_id(&self, key: &Key, stored: Cell<'_>) -> Result<i64> {
        let next_id = stored.int().and_then(|stored| self.table.holds.next_id(stored));
        next_id.ok_or_else(|| Error::invalid_counter(key, stored.text().unwrap_or("NULL")))
    }

    fn counter(&self, key: Key, row: &Row, ceiling: i64) -> Result<Counter> {
        let [stored, step, description] = row.cells();
        let next_id = self.next_id(&key, stored)?;
        let counter = Counter::new(key, next_id).with_ceiling(ceiling).with_step(step.int());
        Ok(counter.with_description(description.text().map(str::to_owned)))
    }
}

fn key_of(row: &Row) -> Option<&str> {
    let [_counter, _step, _description, key] = row.cells();
    key.text()
}

fn is<T>(result: &Result<T, Failure>, fault: Fault) -> bool {
    result.as_ref().is_err_and(|failure| failure.fault == fault)
}

fn no_rows_on(result: Result<Vec<Row>, Failure>, faults: &[Fault]) -> Result<Vec<Row>> {
    match result {
        Err(failure) if faults.contains(&failure.fault) => Ok(Vec::new()),
        result => Ok(result?),
    }
}

impl<D: Dialect> fmt::Debug for SqlStore<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pool.config.url().fmt(f)
    }
}
