//! The measurements.

pub mod contention;
pub mod ids;
pub mod many_keys;
mod open_loop;
pub mod outage;
pub mod overhead;
pub mod reservations;
pub mod subject;
pub mod tail;
pub mod waste;
