#![doc = include_str!("../README.md")]

mod alphabet;
pub mod blocking;
mod calendar;
mod check;
mod cipher;
mod fingerprint;
mod numbers;
mod opaque;
mod pattern;
mod secret;
mod series;
mod text;
mod zone;

pub use self::{
    calendar::Restart,
    numbers::Numbers,
    opaque::Opaque,
    secret::Secret,
    series::{Parsed, Series, SeriesBuilder},
};
