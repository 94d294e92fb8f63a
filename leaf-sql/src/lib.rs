#![doc = include_str!("../README.md")]
// Everything here is hidden, and public only so that the three backends can reach it.
#![allow(missing_docs, missing_debug_implementations, clippy::missing_errors_doc)]

mod batches;
mod column;
mod dialect;
mod driver;
mod pool;
mod rows;
mod shape;
mod slots;
mod statement;
mod store;
mod table;

#[doc(hidden)]
pub use self::{
    dialect::Dialect,
    driver::{Answer, Cell, Driver, Failure, Fault, Row, connect_options, text_rows},
    pool::Pool,
    statement::{Advance, Statement, Value},
    store::SqlStore,
    table::Table,
};
