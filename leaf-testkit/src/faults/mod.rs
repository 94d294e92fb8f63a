//! Faults on real servers, under a load that checks every ID.
//!
//! [`fault_tests!`](crate::fault_tests) injects the faults that any server can have. One that is
//! particular to a database, such as a failover, takes a test of your own around a [`Load`].

mod load;
mod macros;
#[doc(hidden)]
pub mod many_keys;
mod proxy;
#[doc(hidden)]
pub mod runtimes;
#[doc(hidden)]
pub mod scenarios;
mod turns;
#[doc(hidden)]
pub mod witness;

pub use self::{
    load::Load,
    proxy::{Link, Proxy},
};

/// How often to inject each fault: `LEAF_TEST_ROUNDS`, or else once.
///
/// ```
/// assert!(leaf_testkit::faults::rounds() > 0);
/// ```
///
/// # Panics
/// If `LEAF_TEST_ROUNDS` is not a number from 1 to 1000.
pub fn rounds() -> u32 {
    let Ok(text) = std::env::var("LEAF_TEST_ROUNDS") else { return 1 };
    let rounds = text.parse().ok().filter(|rounds| (1..=1000).contains(rounds));
    rounds.unwrap_or_else(|| panic!("LEAF_TEST_ROUNDS is from 1 to 1000, not {text:?}"))
}
