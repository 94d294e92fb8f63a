//! The keys and numbers that commands take, and the one such flag that several commands share.

use std::ffi::OsStr;

use clap::{builder::TypedValueParser, value_parser};

#[derive(clap::Args)]
pub struct Ceiling {
    /// The highest ID to issue, such as 2147483647 for an INT column
    #[arg(long, value_name = "N", env = "LEAF_CEILING", value_parser = up_to(i64::MAX))]
    #[arg(allow_negative_numbers = true)]
    ceiling: Option<i64>,
}

impl Ceiling {
    pub fn get(&self) -> i64 {
        self.ceiling.unwrap_or(i64::MAX).min(leaf_any::MAX_ID)
    }
}

/// Accepts a key, but none of Leaf's own records.
pub fn key(name: &str) -> leaf_any::Result<leaf_any::Key> {
    leaf_any::Key::of_user(name)
}

pub const MAX_STEP: i64 = leaf_any::MAX_BATCH.cast_signed();

/// Accepts a whole number from 1 to `most`.
pub fn up_to(most: i64) -> impl TypedValueParser<Value = i64> {
    AsTyped(value_parser!(i64).range(1..=most))
}

/// Accepts a number of IDs.
pub fn count() -> impl TypedValueParser<Value = u64> {
    count_up_to(leaf_any::MAX_BATCH)
}

pub fn count_up_to(most: u64) -> impl TypedValueParser<Value = u64> {
    AsTyped(value_parser!(u64).range(1..=most))
}

/// Also takes a number that is written as `1_000_000` or `1e6`.
#[derive(Clone)]
struct AsTyped<P>(P);

impl<P: TypedValueParser> TypedValueParser for AsTyped<P> {
    type Value = P::Value;

    fn parse_ref(
        &self,
        command: &clap::Command,
        flag: Option<&clap::Arg>,
        typed: &OsStr,
    ) -> Result<P::Value, clap::Error> {
        let digits =
            typed.to_str().and_then(leaf_server::whole_number).map(|number| number.to_string());
        self.0.parse_ref(command, flag, digits.as_deref().map_or(typed, OsStr::new))
    }
}
