/// Where a counter lives and what its number means.
///
/// Two allocators can share a counter only if both read it the same way. One that is off by one
/// repeats an ID at every boundary.
///
/// ```
/// # use leaf_core::{*, backend::*};
/// assert_eq!((Layout::Tinyid.name(), Layout::Tinyid.holds()), ("tinyid", CounterHolds::LastReserved));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub enum Layout {
    /// Meituan Leaf's table, or its fields in the store's own shape. It holds the next free ID.
    #[default]
    LeafAlloc,
    /// MySQL: a table of one row with no key column, whose key is `default`. It holds the next
    /// free ID.
    LeafSegment,
    /// MongoDB: documents of `idtype` and `nextid`. It holds the last reserved ID.
    Guid,
    /// SQL and MongoDB: a table of your own. Name it with [`table`](super::StoreBuilder::table).
    Custom(Columns),
    /// SQL: tinyid's table `tiny_id_info`. It holds the last reserved ID. A row whose `delta` is
    /// above 1 is refused, since it shares its IDs with another database.
    ///
    /// ```
    /// assert_eq!(leaf_core::backend::Layout::Tinyid.name(), "tinyid");
    /// ```
    Tinyid,
    /// SQL, MongoDB and Redis: the counters of CosId's segment distributors, whose keys are
    /// `namespace.name`. It holds the last reserved ID.
    ///
    /// ```
    /// # use leaf_core::backend::{CounterHolds, Layout};
    /// assert_eq!(Layout::Cosid.holds(), CounterHolds::LastReserved);
    /// ```
    Cosid,
}

impl Layout {
    /// The value of `leaf_layout`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::LeafAlloc => "leaf_alloc",
            Self::LeafSegment => "leaf_segment",
            Self::Guid => "guid",
            Self::Custom(_) => "custom",
            Self::Tinyid => "tinyid",
            Self::Cosid => "cosid",
        }
    }

    pub(super) fn default_table(&self) -> &'static str {
        if *self == Self::Tinyid { "tiny_id_info" } else { self.name() }
    }

    /// What the stored number means.
    pub fn holds(&self) -> CounterHolds {
        match self {
            Self::LeafAlloc | Self::LeafSegment => CounterHolds::NextFree,
            Self::Guid | Self::Tinyid | Self::Cosid => CounterHolds::LastReserved,
            Self::Custom(columns) => columns.holds,
        }
    }
}

/// What a stored number means.
///
/// ```
/// # use leaf_core::{*, backend::*};
/// assert_eq!(Layout::LeafAlloc.holds(), CounterHolds::NextFree);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum CounterHolds {
    /// The first ID that nobody has reserved.
    NextFree,
    /// The last ID that somebody has reserved.
    LastReserved,
}

impl CounterHolds {
    /// The next free ID minus the stored number.
    pub fn offset(self) -> i64 {
        match self {
            Self::NextFree => 0,
            Self::LastReserved => 1,
        }
    }

    /// The next free ID that a stored number stands for, or `None` if no counter can hold it.
    pub fn next_id(self, stored: i64) -> Option<i64> {
        Some(stored.saturating_add(self.offset())).filter(|next| *next >= 0)
    }
}

/// The columns of a custom table.
///
/// ```
/// # use leaf_core::{*, backend::*};
/// let columns = Columns::new("name", "next_val", CounterHolds::NextFree).with_step("batch");
/// assert_eq!(Layout::Custom(columns).name(), "custom");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Columns {
    key: String,
    counter: String,
    step: Option<String>,
    holds: CounterHolds,
}

impl Columns {
    /// Names the key and counter columns, and says what the counter holds.
    pub fn new(key: impl Into<String>, counter: impl Into<String>, holds: CounterHolds) -> Self {
        Self { key: key.into(), counter: counter.into(), step: None, holds }
    }

    /// Names the step column.
    #[must_use]
    pub fn with_step(self, step: impl Into<String>) -> Self {
        Self { step: Some(step.into()), ..self }
    }

    /// The key column.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The counter column.
    pub fn counter(&self) -> &str {
        &self.counter
    }

    /// The step column, if there is one.
    pub fn step(&self) -> Option<&str> {
        self.step.as_deref()
    }
}
