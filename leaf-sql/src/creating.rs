//! Adding rows, and the default table when that is missing too.

use std::slice;

use leaf_core::{
    Error, Key, NewKey, Result,
    backend::{BatchResult, Counter, only_result},
};
use leaf_driver::refuse_near_misses;

use crate::{
    Dialect, Failure, Fault, Row, Statement,
    driver::{is, no_rows_on},
    neighbours::neighbours,
    rows::{Catalog, Rows},
    table::ONLY_KEY,
};

impl<D: Dialect> Rows<D> {
    /// Inserts all the missing keys or none, and says of each key whether this call inserted it.
    /// `found` is what a read of them gave, which lets a user who may not insert open one that exists.
    pub async fn create(
        &self,
        keys: &[(Key, NewKey)],
        found: Vec<Result<Option<Counter>>>,
    ) -> BatchResult<bool> {
        let mut created = Vec::with_capacity(keys.len());
        let mut missing = Vec::new();
        for (index, ((key, new), counter)) in keys.iter().zip(found).enumerate() {
            let is_missing = new.validate().and(counter).map(|counter| counter.is_none());
            if matches!(is_missing, Ok(true)) {
                missing.push((index, key, new));
            }
            created.push(is_missing);
        }
        match missing[..] {
            [] => {}
            [(index, key, new)] => created[index] = Ok(self.insert_one(key, new).await?),
            [(_, first, _), ..] => {
                let rows = missing.iter().map(|&(_, key, new)| (key, new));
                self.insert_all(rows.collect()).await.map_err(|failure| failure.about(first))?;
            }
        }
        Ok(created)
    }

    /// It is safe to race even without a unique index. `false` means that another client was first.
    async fn insert_one(&self, key: &Key, new: &NewKey) -> Result<bool> {
        let name = &self.table.name;
        if self.table.key.is_none() {
            return Err(Error::invalid(format!(
                "keys cannot be created in {name}: its one row is the key {ONLY_KEY:?}"
            )));
        }
        let insert = self.insert_unless_there(key.as_str(), new);
        let inserted = self.insert(&insert).await.map_err(|failure| failure.about(key));
        if !no_rows_on(inserted, &[Fault::Duplicate])?.is_empty() {
            return Ok(true);
        }
        if only_result(self.read(slice::from_ref(key), Catalog::Ask).await)?.is_some() {
            return Ok(false);
        }
        Err(Error::invalid(format!(
            "the collation of {name} takes key {key:?} for one that it already has: use that \
             spelling, or make the key column binary"
        )))
    }

    pub fn insert_unless_there(&self, key: &str, new: &NewKey) -> Statement {
        let name = &self.table.name;
        let (columns, values) = self.table.new_row(key, new, D::literal);
        D::insert(&format!(
            "INSERT INTO {name} ({columns}) SELECT {values} FROM (SELECT 1) AS one \
             WHERE NOT EXISTS (SELECT 1 FROM {name} WHERE {} = {})",
            self.table.key_or_constant(),
            D::literal(key)
        ))
    }

    /// It relies on the unique index that a table which takes batches has.
    async fn insert_all(&self, keys: Vec<(&Key, &NewKey)>) -> Result<(), Failure> {
        let (columns, values): (Vec<String>, Vec<String>) = keys
            .into_iter()
            .map(|(key, new)| self.table.new_row(key.as_str(), new, D::literal))
            .unzip();
        let Some(columns) = columns.first() else { return Ok(()) };
        let sql =
            format!("INSERT INTO {} ({columns}) VALUES ({})", self.table.name, values.join("),("));
        match self.insert(&Statement::new(D::durable(&sql))).await {
            // Another client was first with some key. `in_parts` halves a batch on this error.
            Err(failure) if failure.fault == Fault::Duplicate => {
                Err(Error::invalid(failure.error.to_string()).into())
            }
            inserted => inserted.map(drop),
        }
    }

    /// Runs an `INSERT`, making the default table first if that is missing.
    async fn insert(&self, insert: &Statement) -> Result<Vec<Row>, Failure> {
        let result = self.pool.run(insert).await;
        if !(self.table.is_leaf_alloc && is(&result, Fault::MissingTable)) {
            return result;
        }
        let mut nearby = neighbours(&self.pool).await?;
        // Another client has just made it.
        nearby.retain(|found| found.name() != self.pool.config.table());
        refuse_near_misses(&self.pool.config, &nearby)?;
        let made = D::make_table(&self.pool, &self.table).await;
        if !is(&made, Fault::Duplicate) {
            made?;
        }
        self.pool.run(insert).await
    }
}
