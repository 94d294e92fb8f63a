//! What a backend is written with: the store trait, its URL and options, and the audit gate.
//!
//! An application meets this module only to list, raise or audit counters.

mod audit;
mod counter;
mod forward;
mod history;
mod limits;
pub(crate) mod memory;
mod neighbour;
mod page;
mod reservation;
mod retry;
mod store;

pub use async_trait::async_trait;

pub use self::{
    audit::{Audit, Finding, Safety},
    counter::{Change, Counter},
    history::History,
    limits::Limits,
    neighbour::Neighbour,
    page::{Page, PageRequest},
    reservation::{Request, Reservation},
    retry::backoff,
    store::{BatchResult, SegmentStore, only_result},
};
pub use crate::{
    connect::{
        Address, Backend, Columns, Config, CounterHolds, Layout, LazyStore, Location, StoreBuilder,
        StoreUrl,
    },
    fork::ProcessBound,
    queue::StoreQueue,
    witness::{Lag, Side, WitnessRecord, WitnessState},
};
// These are for Leaf's other crates, and may change.
#[doc(hidden)]
pub use crate::{
    connect::refuse_leftovers,
    snowflake_keys::SnowflakeKey,
    widths::{SeriesWidth, SeriesWidths},
};
