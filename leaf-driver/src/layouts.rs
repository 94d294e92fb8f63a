//! The columns of every named layout, in one table.

use leaf_core::{
    Error, Result,
    backend::{Config, Layout},
};

/// The names of a layout's columns, or of its documents' fields.
///
/// ```
/// # use leaf_core::backend::Layout;
/// # use leaf_driver::LayoutColumns;
/// assert_eq!(LayoutColumns::of_table(&Layout::Cosid).counter, "last_max_id");
/// assert_eq!(LayoutColumns::of_document(&Layout::Cosid).counter, "lastMaxId");
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LayoutColumns<'a> {
    /// The key, which a table of one row lacks.
    pub key: Option<&'a str>,
    /// The counter.
    pub counter: &'a str,
    /// The step.
    pub step: Option<&'a str>,
    /// When a row last changed. Copies of a table may lack it.
    pub time: Option<&'static str>,
    /// A number that every write raises.
    pub version: Option<&'static str>,
    /// The distance between IDs. Above 1, tinyid leaves the IDs in between to its other databases.
    pub delta: Option<&'static str>,
}

pub(crate) struct KnownLayout {
    pub maker: &'static str,
    /// The value of `leaf_layout`.
    pub name: &'static str,
    is_document: bool,
    pub columns: LayoutColumns<'static>,
}

const fn keyed<'a>(key: &'a str, counter: &'a str, step: Option<&'a str>) -> LayoutColumns<'a> {
    LayoutColumns { key: Some(key), counter, step, time: None, version: None, delta: None }
}

const LEAF_ALLOC_TABLE: LayoutColumns =
    LayoutColumns { time: Some("update_time"), ..keyed("biz_tag", "max_id", Some("step")) };
const LEAF_ALLOC_DOCUMENT: LayoutColumns = keyed("_id", "max_id", Some("step"));

/// A table that fits several is taken for the first.
pub(crate) static KNOWN_LAYOUTS: [KnownLayout; 7] = [
    KnownLayout {
        maker: "tinyid",
        name: "tinyid",
        is_document: false,
        columns: LayoutColumns {
            time: Some("update_time"),
            version: Some("version"),
            delta: Some("delta"),
            ..keyed("biz_type", "max_id", Some("step"))
        },
    },
    KnownLayout {
        maker: "Meituan Leaf",
        name: "leaf_alloc",
        is_document: false,
        columns: LEAF_ALLOC_TABLE,
    },
    KnownLayout {
        maker: "Leaf",
        name: "leaf_alloc",
        is_document: true,
        columns: LEAF_ALLOC_DOCUMENT,
    },
    KnownLayout {
        maker: "guid",
        name: "guid",
        is_document: true,
        columns: keyed("idtype", "nextid", None),
    },
    KnownLayout {
        maker: "CosId",
        name: "cosid",
        is_document: false,
        columns: LayoutColumns {
            time: Some("last_fetch_time"),
            ..keyed("name", "last_max_id", None)
        },
    },
    KnownLayout {
        maker: "CosId",
        name: "cosid",
        is_document: true,
        columns: keyed("_id", "lastMaxId", None),
    },
    KnownLayout {
        maker: "leaf_segment",
        name: "leaf_segment",
        is_document: false,
        columns: LayoutColumns { key: None, ..keyed("", "max_id", Some("step")) },
    },
];

impl<'a> LayoutColumns<'a> {
    /// The columns of a SQL table. A layout that has no table gets those of `leaf_alloc`.
    pub fn of_table(layout: &'a Layout) -> Self {
        Self::find(layout, false).unwrap_or(LEAF_ALLOC_TABLE)
    }

    /// The fields of a document. A layout that has no documents gets those of `leaf_alloc`.
    pub fn of_document(layout: &'a Layout) -> Self {
        Self::find(layout, true).unwrap_or(LEAF_ALLOC_DOCUMENT)
    }

    fn find(layout: &'a Layout, is_document: bool) -> Option<Self> {
        if let Layout::Custom(custom) = layout {
            return Some(keyed(custom.key(), custom.counter(), custom.step()));
        }
        KNOWN_LAYOUTS
            .iter()
            .find(|known| known.name == layout.name() && known.is_document == is_document)
            .map(|known| known.columns)
    }

    /// Whether a counter depends on what this column holds.
    fn relies_on(&self, column: &str) -> bool {
        let names = [self.key, Some(self.counter), self.step, self.delta];
        names.into_iter().flatten().any(|name| name.eq_ignore_ascii_case(column))
    }
}

impl KnownLayout {
    /// Whether a table with these columns has this layout's key, its counter, and the one more
    /// column that tells it from an application's own table.
    pub fn fits(&self, found: &[&str]) -> bool {
        let LayoutColumns { key: Some(key), counter, step, delta, .. } = self.columns else {
            return false;
        };
        let mark = if self.is_document { None } else { delta.or(step) };
        [key, counter].into_iter().chain(mark).all(|column| found.contains(&column))
    }
}

/// Refuses a `leaf_version_column` that the layout has another use for, since raising it by 1
/// would spoil it. A backend that takes the option calls this when it opens.
///
/// ```
/// # use leaf_core::backend::Config;
/// let config = Config::from_url("mysql://db?leaf_version_column=step", &["leaf_version_column"])?;
/// assert!(leaf_driver::check_version_column(&config).is_err());
/// # Ok::<(), leaf_core::Error>(())
/// ```
///
/// # Errors
/// `InvalidInput`.
pub fn check_version_column(config: &Config) -> Result<()> {
    let Some(version) = config.version_column() else { return Ok(()) };
    let is_taken = match config.layout() {
        custom @ Layout::Custom(_) => LayoutColumns::of_table(custom).relies_on(version),
        _ => KNOWN_LAYOUTS.iter().any(|known| known.columns.relies_on(version)),
    };
    if is_taken {
        let message = format!("leaf_version_column cannot be {version}, which the layout uses");
        return Err(Error::invalid(message));
    }
    Ok(())
}
