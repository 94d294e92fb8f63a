#![doc = include_str!("../README.md")]

mod checker;
#[cfg(feature = "cli")]
mod command;
mod contender;
mod figures;
mod line;
mod plan;
mod report;
mod run;
mod scenarios;

#[cfg(feature = "cli")]
pub use command::command;
pub use contender::Contender;
pub use plan::{Plan, Scenario};
pub use report::Report;
