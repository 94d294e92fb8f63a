#![doc = include_str!("../README.md")]

mod findings;
mod hosts;
mod memo;
mod parts;
mod place;
mod probe;
mod reconnecting;
mod time_share;
mod tls;

#[doc(no_inline)]
pub use leaf_core::backend::backoff;

#[cfg(feature = "rustls")]
pub use self::tls::{install_tls_provider, tls_provider};
pub use self::{
    findings::{failover_risk, judge_setting, look_alike_risk, trigger_risk},
    hosts::Hosts,
    memo::Memo,
    parts::{Keyed, in_parts},
    place::{recognise_table, refuse_near_misses},
    probe::try_writing,
    reconnecting::{Connector, Reconnecting},
    time_share::TimeShare,
    tls::TlsFiles,
};
