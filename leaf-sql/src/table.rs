use std::sync::{
    Mutex, PoisonError,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use leaf_core::{
    Error, ErrorKind, NewKey, Result,
    backend::{Config, CounterHolds, Finding, Layout},
};
use leaf_driver::LayoutColumns;

use crate::{
    Row,
    column::largest_number,
    shape::{Column, Nulls, Shape, Time},
};

/// The key of a table that has no key column.
pub(crate) const ONLY_KEY: &str = "default";

/// A layout as SQL names. Core has limited them to letters, digits, `_` and `-`.
pub struct Table {
    /// Quoted, with its schema if one was given. The columns are quoted too.
    pub name: String,
    /// `None` for a table of one row.
    pub key: Option<String>,
    pub counter: String,
    pub step: Option<String>,
    /// Whether it may have a `description`, and may be created.
    pub is_leaf_alloc: bool,
    pub holds: CounterHolds,
    /// The column that says when a row last changed, if the table turns out to have it.
    time: Option<&'static str>,
    /// The time in the unit of that column, if the column is a number and its unit is known.
    now_as_number: Option<&'static str>,
    version: Option<String>,
    /// See [`LayoutColumns::delta`].
    pub(crate) delta: Option<&'static str>,
    shape: Mutex<Shape>,
    has_failed_a_batch: AtomicBool,
}

impl Table {
    pub(crate) fn new(config: &Config, mark: char, unix_time: &'static str) -> Self {
        let quote = |name: &str| format!("{mark}{name}{mark}");
        let LayoutColumns { key, counter, step, time, version, delta, .. } =
            LayoutColumns::of_table(config.layout());
        Self {
            name: config.table().split('.').map(quote).collect::<Vec<_>>().join("."),
            key: key.map(quote),
            counter: quote(counter),
            step: step.map(quote),
            is_leaf_alloc: *config.layout() == Layout::LeafAlloc,
            holds: config.layout().holds(),
            time,
            now_as_number: (*config.layout() == Layout::Cosid).then_some(unix_time),
            version: config.version_column().or(version).map(quote),
            delta,
            shape: Mutex::new(Shape::UNSEEN),
            has_failed_a_batch: false.into(),
        }
    }

    pub fn has_schema(&self) -> bool {
        self.name.contains('.')
    }

    /// `schema` is quoted.
    pub(crate) fn in_schema(self, schema: &str) -> Self {
        Self { name: format!("{schema}.{}", self.name), ..self }
    }

    pub(crate) fn takes_batches(&self) -> bool {
        self.shape().takes_batches && !self.has_failed_a_batch.load(Relaxed)
    }

    /// For a server on which a batch went wrong in a way that its catalog did not foretell.
    pub fn stop_batches(&self) {
        self.has_failed_a_batch.store(true, Relaxed);
    }

    /// A quoted name as a string, for looking it up in a catalog.
    pub fn literal(name: &str) -> String {
        format!("'{}'", unquoted(name))
    }

    /// The schema, if one was given, and the table, as strings.
    pub fn literals(&self) -> (Option<String>, String) {
        match self.name.split_once('.') {
            Some((schema, name)) => (Some(Self::literal(schema)), Self::literal(name)),
            None => (None, Self::literal(&self.name)),
        }
    }

    /// The columns that a description should have, as a list of strings.
    pub fn columns_to_describe(&self) -> String {
        let names = [self.key.as_deref(), Some(&*self.counter), self.time, self.version.as_deref()];
        let names = names.into_iter().flatten().chain(["description", "version"]);
        names.map(Self::literal).collect::<Vec<_>>().join(",")
    }

    pub fn shape(&self) -> Shape {
        *self.shape.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the row that [`Dialect::describe`](crate::Dialect::describe) gave.
    pub(crate) fn learn(&self, description: &Row) -> Result<()> {
        let [columns, has_unique_key, can_batch, has_trigger] = description.cells();
        let columns = columns.text().unwrap_or_default();
        let has_unique_key = has_unique_key.is_true();
        let has_trigger = has_trigger.is_true();
        let find = |name: &str| {
            let mut all = columns.lines().filter_map(Column::parse);
            all.find(|column| column.name.eq_ignore_ascii_case(unquoted(name)))
        };
        let found = find(&self.counter).map_or("of an unknown type", |column| column.sql_type);
        let largest = largest_number(found).ok_or_else(|| {
            let message = format!("{} of {} is {found}: make it a BIGINT", self.counter, self.name);
            Error::new(ErrorKind::InvalidData, message)
        })?;
        if let Some(version) = self.version.as_deref().filter(|name| find(name).is_none()) {
            return Err(Error::invalid(format!("{} has no version column {version}", self.name)));
        }
        *self.shape.lock().unwrap_or_else(PoisonError::into_inner) = Shape {
            largest: Some(largest),
            // Only a lone reservation checks what a trigger has done.
            takes_batches: has_unique_key
                && can_batch.is_true()
                && self.key.is_some()
                && !has_trigger,
            has_unique_key,
            has_text_key: self.key.as_deref().and_then(find).is_some_and(|column| column.is_text()),
            description: find("description")
                .filter(|_| self.is_leaf_alloc)
                .map(|column| column.nulls),
            time: self.time.and_then(find).map(|column| column.time()),
            has_version: find("version")
                .is_some_and(|column| largest_number(column.sql_type).is_some())
                && !self.has_a_use_for("version"),
            has_trigger,
        };
        Ok(())
    }

    /// The highest ID that the counter's column allows, or 0 until the table is seen.
    pub(crate) fn ceiling(&self) -> i64 {
        self.shape().largest.map_or(0, |largest| largest - 1 + self.holds.offset())
    }

    pub fn key_or_constant(&self) -> String {
        self.key.clone().unwrap_or_else(|| format!("'{ONLY_KEY}'"))
    }

    pub fn counter_within(&self, lowest: &str, highest: &str) -> String {
        format!("{} BETWEEN {lowest} AND {highest}{}", self.counter, self.and_is_unshared())
    }

    /// What to add to the condition of every `UPDATE`.
    pub(crate) fn and_is_unshared(&self) -> String {
        self.delta.map(|delta| format!(" AND COALESCE({delta}, 1) <= 1")).unwrap_or_default()
    }

    /// The columns of a new row, and its values with texts as `literal` spells them.
    pub(crate) fn new_row(
        &self,
        key: &str,
        new: &NewKey,
        literal: fn(&str) -> String,
    ) -> (String, String) {
        let shape = self.shape();
        let blank = (shape.description == Some(Nulls::Refused)).then_some("");
        let description = new.description().or(blank).map_or("NULL".to_owned(), literal);
        let cells = [
            self.key.as_deref().map(|column| (column, literal(key))),
            Some((&*self.counter, (new.first_id() - self.holds.offset()).to_string())),
            self.step.as_deref().map(|column| (column, new.step().to_string())),
            shape.description.map(|_| ("description", description)),
            self.time.zip(shape.time.map(|time| self.now(time).unwrap_or("0").to_owned())),
            self.version.as_deref().map(|column| (column, "0".to_owned())),
            self.delta.map(|column| (column, "1".to_owned())),
        ];
        let (columns, values): (Vec<&str>, Vec<String>) = cells.into_iter().flatten().unzip();
        (columns.join(","), values.join(","))
    }

    pub fn step_or_null(&self) -> &str {
        self.step.as_deref().unwrap_or("NULL")
    }

    /// What to add to every `SET`.
    pub fn touch(&self) -> String {
        let time = self.time.zip(self.shape().time.and_then(|time| self.now(time)));
        let time = time.map(|(column, now)| format!(", {column} = {now}"));
        time.unwrap_or_default() + &self.raise_version()
    }

    /// The part of [`touch`](Self::touch) that other allocators rely on.
    pub fn raise_version(&self) -> String {
        let version = self.version.as_deref().or(self.shape().has_version.then_some("version"));
        version
            .map(|version| format!(", {version} = COALESCE({version}, 0) + 1"))
            .unwrap_or_default()
    }

    fn has_a_use_for(&self, column: &str) -> bool {
        let used = [self.key.as_deref(), Some(&*self.counter), self.step.as_deref()];
        used.into_iter().flatten().any(|name| unquoted(name).eq_ignore_ascii_case(column))
    }

    /// The column that says when a row last changed, if it is a timestamp.
    pub(crate) fn timestamp(&self) -> Option<&'static str> {
        self.time.filter(|_| self.shape().time == Some(Time::Timestamp))
    }

    fn now(&self, time: Time) -> Option<&str> {
        if time == Time::Timestamp { Some("CURRENT_TIMESTAMP") } else { self.now_as_number }
    }

    /// What to report if no unique index covers the key alone. Until the table has been read,
    /// the column may not even exist.
    pub fn lacks_unique_key(&self) -> Option<Finding> {
        self.shape().largest?;
        Some(Finding::at_risk(
            format!("{} has no unique index, so another program can add a key twice", self.name),
            format!("add a unique index on {}", self.key.as_ref()?),
        ))
    }
}

fn unquoted(name: &str) -> &str {
    name.trim_matches(['`', '"'])
}
