#![doc = include_str!("../README.md")]

mod access;
mod budget;
mod counter_json;
mod http;
mod listeners;
mod metrics;
mod number;
mod policy_name;
mod problem;
mod requests;
mod resp;
mod server;
mod service;
mod settings;
mod snowflake_options;
mod timed;
mod tls;

// These are for the `leaf` command, and may change.
#[doc(hidden)]
pub use self::{
    counter_json::CounterJson, policy_name::PolicyName, snowflake_options::SnowflakeOptions,
};
pub use self::{
    listeners::Listeners,
    number::whole_number,
    server::{Server, ServerBuilder},
    settings::Settings,
    tls::Tls,
};
