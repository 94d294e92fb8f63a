//! The allocator through its public API, over a store whose timing and faults are scripted.

mod ceilings;
mod config;
mod faults;
mod mock;
mod opening;
mod prefetch;
mod runtimes;
mod waiting;
mod wrappers;
