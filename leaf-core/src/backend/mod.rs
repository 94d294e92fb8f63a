//! What a backend is written with: the store trait, its URL and options, and the audit gate.
//!
//! An application meets this module only to list, raise or audit counters.

mod audit;
mod builder;
mod config;
mod counter;
mod forward;
mod gate;
mod layout;
mod limits;
pub(crate) mod memory;
mod neighbour;
mod page;
mod password;
mod raw_options;
mod reservation;
mod retry;
mod store;
mod url;
pub(crate) mod witnessed;

pub use async_trait::async_trait;

pub use self::{
    audit::{Audit, Finding, Safety},
    builder::{Backend, StoreBuilder},
    config::Config,
    counter::{Change, Counter},
    layout::{Columns, CounterHolds, Layout},
    limits::Limits,
    neighbour::Neighbour,
    page::{Page, PageRequest},
    reservation::{Request, Reservation},
    retry::backoff,
    store::{BatchResult, SegmentStore},
    url::StoreUrl,
    witnessed::{Lag, Side},
};
pub use crate::fork::ProcessBound;
