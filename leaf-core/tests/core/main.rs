//! The allocator through its public API, over a store whose timing and faults are scripted.

mod blocking;
mod ceilings;
mod closing;
mod config;
mod distant;
mod faults;
mod guarded;
mod history;
mod many_keys;
mod mock;
mod opening;
mod ordered;
mod passwords;
mod pausing;
mod prefetch;
mod requirement;
mod revising;
mod runtimes;
mod waiting;
mod witness;
mod wrappers;
