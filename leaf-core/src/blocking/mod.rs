//! The allocator for programs without tokio, and for programs that fork.
//!
//! It runs the store on a thread of its own, which ends when the last handle is dropped. In a
//! forked child, every handle connects afresh on first use and issues none of the parent's IDs.
//!
//! ```
//! use leaf_core::{MemoryStore, NewKey, blocking};
//!
//! // With a database, this is `move || SqliteStore::connect(url)`.
//! let allocator = blocking::Allocator::connect(async || Ok(MemoryStore::new()))?;
//! let orders = allocator.sequence_or_create("orders", NewKey::default())?;
//! assert_eq!(orders.next_id()?, 1);
//! # Ok::<(), leaf_core::Error>(())
//! ```

mod allocator;
mod builder;
mod engine;
mod per_process;
mod sequence;
mod wrappers;

pub use self::{
    allocator::Allocator,
    builder::AllocatorBuilder,
    per_process::PerProcess,
    sequence::{Local, Sequence},
    wrappers::{Chained, TimeOrdered},
};
