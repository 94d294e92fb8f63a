use std::{collections::BTreeMap, fmt, str::FromStr};

use super::{Columns, CounterHolds, Layout};
use crate::{Error, Result};

/// PostgreSQL silently cuts longer names.
const MAX_NAME_BYTES: usize = 63;
pub(super) const CUSTOM_OPTIONS: &[&str] =
    &["leaf_key_column", "leaf_counter_column", "leaf_step_column", "leaf_counter_holds"];

/// The `leaf_*` options as text, which is the one form that URLs and builders share.
#[derive(Clone, Default)]
pub(super) struct RawOptions(pub BTreeMap<String, String>);

impl RawOptions {
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn required(&self, name: &str) -> Result<&str> {
        self.text(name).ok_or_else(|| Error::invalid(format!("the custom layout needs {name}")))
    }

    pub fn parse<T: FromStr<Err: fmt::Display>>(&self, name: &str) -> Result<Option<T>> {
        let parse = |value: &str| {
            value
                .parse()
                .map_err(|why| Error::invalid(format!("{name} cannot be {value:?}: {why}")))
        };
        self.text(name).map(parse).transpose()
    }

    pub fn layout(&self) -> Result<Layout> {
        let name = self.text("leaf_layout").unwrap_or(Layout::LeafAlloc.name());
        if name == "custom" {
            return self.columns().map(Layout::Custom);
        }
        if let Some(stray) = CUSTOM_OPTIONS.iter().find(|name| self.text(name).is_some()) {
            return Err(Error::invalid(format!("{stray} needs leaf_layout=custom")));
        }
        let named =
            [Layout::LeafAlloc, Layout::LeafSegment, Layout::Guid, Layout::Tinyid, Layout::Cosid];
        named.into_iter().find(|layout| layout.name() == name).ok_or_else(|| {
            Error::invalid(format!(
                "leaf_layout is leaf_alloc, leaf_segment, guid, tinyid, cosid or custom, not {name:?}"
            ))
        })
    }

    fn columns(&self) -> Result<Columns> {
        let holds = match self.text("leaf_counter_holds") {
            Some("next_free") => CounterHolds::NextFree,
            Some("last_reserved") => CounterHolds::LastReserved,
            _ => {
                return Err(Error::invalid(
                    "the custom layout needs leaf_counter_holds=next_free or \
                     leaf_counter_holds=last_reserved: a wrong guess would repeat IDs",
                ));
            }
        };
        let key = self.required("leaf_key_column")?;
        let counter = self.required("leaf_counter_column")?;
        let step = self.text("leaf_step_column");
        for name in [key, counter].into_iter().chain(step) {
            check_name(name)?;
        }
        // If the step shared the counter's column, setting it would lower the counter.
        let same = |a: &str, b: &str| a.eq_ignore_ascii_case(b);
        if same(key, counter) || step.is_some_and(|step| same(step, key) || same(step, counter)) {
            return Err(Error::invalid("the key, counter and step columns must all differ"));
        }
        let columns = Columns::new(key, counter, holds);
        Ok(if let Some(step) = step { columns.with_step(step) } else { columns })
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.0.insert(name.to_owned(), value.to_string());
    }

    pub fn set_layout(&mut self, layout: &Layout) {
        self.set("leaf_layout", layout.name());
        if let Layout::Custom(columns) = layout {
            self.set("leaf_key_column", columns.key());
            self.set("leaf_counter_column", columns.counter());
            if let Some(step) = columns.step() {
                self.set("leaf_step_column", step);
            }
            let holds = match layout.holds() {
                CounterHolds::NextFree => "next_free",
                CounterHolds::LastReserved => "last_reserved",
            };
            self.set("leaf_counter_holds", holds);
        }
    }
}

pub(super) fn check_name(name: &str) -> Result<()> {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    if plain && (1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "a table or column name is 1 to {MAX_NAME_BYTES} ASCII letters, digits, _ or -, not {name:?}"
    )))
}
