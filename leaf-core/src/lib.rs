#![doc = include_str!("../README.md")]

mod allocator;
pub mod backend;
mod buffer;
mod builder;
mod chained;
mod error;
mod ids;
mod key;
mod local;
mod memory;
mod options;
mod policy;
mod refill;
mod sequence;
mod stats;
mod time_ordered;
mod wait;

pub use allocator::Allocator;
pub use builder::AllocatorBuilder;
pub use chained::Chained;
pub use error::{Error, ErrorKind, Result};
pub use ids::Ids;
pub use key::{Key, NewKey};
pub use local::Local;
pub use memory::MemoryStore;
pub use options::Options;
pub use policy::Policy;
pub use sequence::Sequence;
pub use stats::Stats;
pub use time_ordered::{TimeFormat, TimeOrdered};

/// The highest ID. The counter holds the next free ID, so it needs the last `i64` for itself.
pub const MAX_ID: i64 = i64::MAX - 1;

/// The most IDs that one batch or one direct reservation can ask for.
pub const MAX_BATCH: u64 = 1_000_000_000;
