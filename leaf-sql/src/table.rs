use leaf_core::backend::{Config, CounterHolds, Finding, Layout};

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
    /// Whether it also has `description` and `update_time`, and may be created.
    pub is_leaf_alloc: bool,
    pub holds: CounterHolds,
}

impl Table {
    pub(crate) fn new(config: &Config, mark: char) -> Self {
        let quote = |name: &str| format!("{mark}{name}{mark}");
        let (key, counter, step) = match config.layout() {
            Layout::Custom(columns) => (Some(columns.key()), columns.counter(), columns.step()),
            Layout::LeafSegment => (None, "max_id", Some("step")),
            _ => (Some("biz_tag"), "max_id", Some("step")),
        };
        Self {
            name: config.table().split('.').map(quote).collect::<Vec<_>>().join("."),
            key: key.map(quote),
            counter: quote(counter),
            step: step.map(quote),
            is_leaf_alloc: *config.layout() == Layout::LeafAlloc,
            holds: config.layout().holds(),
        }
    }

    /// A quoted name as a string, for looking it up in a catalog.
    pub fn literal(name: &str) -> String {
        format!("'{}'", name.trim_matches(['`', '"']))
    }

    /// The schema, if one was given, and the table, as strings.
    pub fn literals(&self) -> (Option<String>, String) {
        match self.name.split_once('.') {
            Some((schema, name)) => (Some(Self::literal(schema)), Self::literal(name)),
            None => (None, Self::literal(&self.name)),
        }
    }

    pub fn key_or_constant(&self) -> String {
        self.key.clone().unwrap_or_else(|| format!("'{ONLY_KEY}'"))
    }

    pub fn counter_within(&self, lowest: &str, highest: &str) -> String {
        format!("{} BETWEEN {lowest} AND {highest}", self.counter)
    }

    /// What a new row is given: the key and the counter, then the step and the description if
    /// the table has them.
    pub(crate) fn columns_to_insert(&self) -> Vec<&str> {
        let description = self.is_leaf_alloc.then_some("description");
        let columns =
            [self.key.as_deref(), Some(&*self.counter), self.step.as_deref(), description];
        columns.into_iter().flatten().collect()
    }

    pub fn step_or_null(&self) -> &str {
        self.step.as_deref().unwrap_or("NULL")
    }

    /// What to add to a `SET` to keep `update_time` current.
    pub fn touch(&self) -> &'static str {
        if self.is_leaf_alloc { ", update_time = CURRENT_TIMESTAMP" } else { "" }
    }

    /// What to report if no unique index covers the key alone.
    pub fn lacks_unique_key(&self) -> Option<Finding> {
        Some(Finding::at_risk(
            format!("{} has no unique index, so another program can add a key twice", self.name),
            format!("add a unique index on {}", self.key.as_ref()?),
        ))
    }
}
