#![doc = include_str!("../README.md")]

mod allocator;
pub mod backend;
mod background;
pub mod blocking;
mod buffer;
mod connect;
mod error;
#[doc(hidden)]
pub mod figures;
mod fork;
mod ids;
mod key;
mod key_errors;
mod queue;
pub mod recovery;
#[cfg(feature = "metrics")]
mod reported;
mod sequence;
mod shared_look;
mod snowflake_keys;
mod widths;
mod witness;

pub use allocator::{Allocator, AllocatorBuilder, Options, Revision};
pub use backend::memory::MemoryStore;
pub use buffer::{Policy, Stats};
pub use error::{Error, ErrorKind, Result};
pub use ids::Ids;
pub use key::{Key, NewKey};
pub use recovery::Recovery;
pub use sequence::{Chained, Local, Sequence, TimeFormat, TimeOrdered};
pub use witness::WitnessedStore;

/// The highest ID. The counter holds the next free ID, so it needs the last `i64` for itself.
pub const MAX_ID: i64 = i64::MAX - 1;

/// The most IDs that one batch or one direct reservation can ask for.
pub const MAX_BATCH: u64 = 1_000_000_000;
