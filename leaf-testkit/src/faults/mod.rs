//! Faults on real servers, under a load that checks every ID.
//!
//! [`fault_tests!`](crate::fault_tests) injects the faults that any server can have. One that is
//! particular to a database, such as a failover, takes a test of your own around a [`Load`].

mod history;
mod load;
mod macros;
#[doc(hidden)]
pub mod many_keys;
mod proxy;
mod round_trips;
#[doc(hidden)]
pub mod runtimes;
#[doc(hidden)]
pub mod scenarios;
mod support;
#[doc(hidden)]
pub mod witness;

pub use self::{
    history::HistoryTrial,
    load::Load,
    proxy::{Link, Proxy},
};
pub use crate::support::rounds;
