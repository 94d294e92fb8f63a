#![doc = include_str!("../README.md")]

#[doc(hidden)]
pub mod conformance;
#[cfg(feature = "faults")]
pub mod faults;
mod ledger;
#[cfg(feature = "servers")]
pub mod servers;
mod support;

pub use conformance::Edit;
pub use ledger::{Ledger, Repeat};
#[doc(hidden)]
pub use support::{assert_no_repeats, block_on, draw, eventually, list_all, new_counter, take};
pub use support::{fresh_key, fresh_name, with_options};
