use std::{path::PathBuf, time::Duration};

use anyhow::{bail, ensure};
use clap::builder::BoolishValueParser;
use leaf_any::{AllocatorBuilder, Key, MAX_ID, Options, Policy};
use leaf_server::PolicyName;

use crate::values::{Ceiling, count, up_to};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
#[command(after_help = "LEAF_TOKEN gives the bearer token itself. LEAF_LOG filters the log.")]
pub struct Serve {
    /// The address and port to accept connections on
    #[arg(long, value_name = "ADDRESS", env = "LEAF_LISTEN", default_value = "127.0.0.1:8080")]
    #[arg(value_parser = address)]
    pub(super) listen: String,
    /// Also serve the Redis protocol, on this address and port
    #[arg(long, value_name = "ADDRESS", env = "LEAF_REDIS_LISTEN")]
    #[arg(value_parser = address)]
    pub(super) redis_listen: Option<String>,
    /// A TOML file of tokens, options by key, and series, read again when it changes
    #[arg(long, value_name = "PATH", env = "LEAF_CONFIG")]
    pub(super) config: Option<PathBuf>,
    /// Require TLS, with this PEM chain, read again when it changes
    #[arg(long, value_name = "PATH", env = "LEAF_TLS_CERT", requires = "tls_key")]
    pub(super) tls_cert: Option<PathBuf>,
    /// The PEM key of that certificate
    #[arg(long, value_name = "PATH", env = "LEAF_TLS_KEY", requires = "tls_cert")]
    pub(super) tls_key: Option<PathBuf>,
    /// If the store is away at the start, keep trying for this long
    #[arg(long, value_name = "TIME", env = "LEAF_WAIT_FOR_STORE", value_parser = duration)]
    pub(super) wait_for_store: Option<Duration>,
    /// Once told to stop, fail /readyz and serve on for this long [default: 8s beyond loopback]
    #[arg(long, value_name = "TIME", env = "LEAF_DRAIN", value_parser = duration_or_zero)]
    pub(super) drain: Option<Duration>,
    /// Open this key before accepting connections; can be repeated
    #[arg(long, value_name = "KEY")]
    pub(super) warm: Vec<Key>,
    /// Serve Snowflake IDs from this generator, which is created if need be
    #[arg(long, value_name = "NAME", env = "LEAF_SNOWFLAKE")]
    pub(super) snowflake: Option<String>,
    /// Require the bearer token in this file on all but the health routes
    #[arg(long, value_name = "PATH", env = "LEAF_TOKEN_FILE")]
    pub(super) token_file: Option<PathBuf>,
    /// Let anyone issue and read without a token, also beyond loopback
    #[arg(long, env = "LEAF_ALLOW_ANONYMOUS", value_parser = BoolishValueParser::new())]
    pub(super) allow_anonymous: bool,
    /// When to reserve the next segment, and how large
    #[arg(long, env = "LEAF_POLICY", default_value = "adaptive")]
    pub(super) policy: PolicyName,
    /// The least to reserve at a time [default: the key's stored step]
    #[arg(long, value_name = "N", env = "LEAF_STEP", value_parser = count())]
    #[arg(required_if_eq_any = [("policy", "fixed"), ("policy", "on-demand")])]
    pub(super) step: Option<u64>,
    /// Grow segments to last this long [adaptive's default: 10m]
    #[arg(long, value_name = "TIME", env = "LEAF_HEADROOM", value_parser = duration)]
    pub(super) headroom: Option<Duration>,
    /// Grow segments no further than this [default: 10000000]
    #[arg(long, value_name = "N", env = "LEAF_MAX_SEGMENT", value_parser = count())]
    pub(super) max_segment: Option<u64>,
    /// Drop what is left of a segment once it is this old
    #[arg(long, value_name = "TIME", env = "LEAF_MAX_AGE", value_parser = max_age)]
    pub(super) max_age: Option<Duration>,
    /// How long a request may wait for the store
    #[arg(long, value_name = "TIME", env = "LEAF_TIMEOUT", value_parser = duration)]
    #[arg(default_value = "5s")]
    pub(super) timeout: Duration,
    /// Close a connection that takes this long to send a request, or to take an answer
    #[arg(long, value_name = "TIME", env = "LEAF_IDLE_TIMEOUT", value_parser = duration)]
    #[arg(default_value = "10s")]
    pub(super) idle_timeout: Duration,
    /// Close a key that no request has used for this long, which frees its memory
    #[arg(long, value_name = "TIME", env = "LEAF_CLOSE_IDLE_AFTER", value_parser = idle_time)]
    pub(super) close_idle_after: Option<Duration>,
    #[command(flatten)]
    pub(super) ceiling: Ceiling,
    /// Refuse a counter below this, since it must have been lost or restored
    #[arg(long, value_name = "N", env = "LEAF_FLOOR", default_value_t = 1, value_parser = up_to(MAX_ID))]
    pub(super) floor: i64,
    /// Write the log as JSON, one event a line
    #[arg(long, env = "LEAF_LOG_JSON", value_parser = BoolishValueParser::new())]
    pub(super) log_json: bool,
}

impl Serve {
    pub(super) fn policy(&self) -> leaf_any::Result<Policy> {
        let mut policy = self.policy.with_step(self.step)?;
        if let Some(headroom) = self.headroom {
            policy = policy.headroom(headroom);
        }
        if let Some(most) = self.max_segment {
            policy = policy.max_segment(most);
        }
        if let Some(age) = self.max_age {
            policy = policy.max_age(age);
        }
        Ok(policy)
    }
}

fn address(text: &str) -> anyhow::Result<String> {
    let has_both = |(host, port): (&str, &str)| {
        !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok()
    };
    ensure!(
        text.trim().rsplit_once(':').is_some_and(has_both),
        "write a host and a port: localhost:8080 for this machine, or 0.0.0.0:8080 for all"
    );
    Ok(text.trim().to_owned())
}

fn duration(text: &str) -> anyhow::Result<Duration> {
    const DAY: Duration = Duration::from_secs(24 * 60 * 60);
    match humantime::parse_duration(text)? {
        time if time.is_zero() || time > DAY => bail!("it must be above zero and at most a day"),
        time => Ok(time),
    }
}

fn duration_or_zero(text: &str) -> anyhow::Result<Duration> {
    if humantime::parse_duration(text)?.is_zero() { Ok(Duration::ZERO) } else { duration(text) }
}

fn max_age(text: &str) -> anyhow::Result<Duration> {
    let age = humantime::parse_duration(text)?;
    Options::default().policy(Policy::adaptive().max_age(age)).validate()?;
    Ok(age)
}

fn idle_time(text: &str) -> anyhow::Result<Duration> {
    let time = humantime::parse_duration(text)?;
    // Checked here, so that a refusal comes with the flag's name.
    AllocatorBuilder::check_idle_time(time)?;
    Ok(time)
}
