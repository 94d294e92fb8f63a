#![doc = include_str!("../README.md")]

mod access;
mod http;
mod listeners;
mod metrics;
mod number;
mod policy_name;
mod problem;
mod resp;
mod server;
mod service;
mod settings;
mod timed;
mod tls;

// For the `leaf` command, whose flags take numbers as the settings do.
#[doc(hidden)]
pub use self::number::whole_number;
pub use self::{
    listeners::Listeners,
    policy_name::PolicyName,
    server::{Server, ServerBuilder},
    settings::Settings,
    tls::Tls,
};
