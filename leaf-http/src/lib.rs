#![doc = include_str!("../README.md")]

#[cfg(feature = "client")]
mod client;
pub mod wire;

#[doc(no_inline)]
pub use leaf_core::*;

#[cfg(feature = "client")]
pub use self::client::HttpStore;
