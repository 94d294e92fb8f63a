//! `leaf serve`: the HTTP service.

mod app;
mod guard;
mod ids;
mod keys;
mod listener;
mod metrics;
mod page;
mod problem;
mod routes;
mod timed;

use std::{
    io::{self, IsTerminal},
    net::SocketAddr,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{anyhow, bail};
use clap::{ValueEnum, builder::BoolishValueParser};
use futures_util::future::try_join_all;
use leaf_any::{Allocator, Key, MAX_ID, MemoryStore, Policy};
use tracing_subscriber::EnvFilter;

use self::{app::App, guard::Token, metrics::Metrics, timed::Timed};
use crate::{
    args::{Ceiling, count, up_to},
    connect::{Stores, Urls},
};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
#[command(after_help = "LEAF_TOKEN gives the bearer token itself. LEAF_LOG filters the log.")]
pub struct Serve {
    /// The address and port to accept connections on
    #[arg(long, value_name = "ADDRESS", env = "LEAF_LISTEN", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// Open this key before accepting connections; can be repeated
    #[arg(long, value_name = "KEY")]
    warm: Vec<Key>,
    /// Require the bearer token in this file on all but the health routes
    #[arg(long, value_name = "PATH", env = "LEAF_TOKEN_FILE")]
    token_file: Option<PathBuf>,
    /// When to reserve the next segment, and how large
    #[arg(long, env = "LEAF_POLICY", default_value = "adaptive")]
    policy: PolicyName,
    /// The least to reserve at a time [default: the key's stored step]
    #[arg(long, value_name = "N", env = "LEAF_STEP", value_parser = count())]
    #[arg(required_if_eq_any = [("policy", "fixed"), ("policy", "on-demand"), ("policy", "on_demand")])]
    step: Option<u64>,
    /// Grow segments to last this long [adaptive's default: 10m]
    #[arg(long, value_name = "TIME", env = "LEAF_HEADROOM", value_parser = duration)]
    headroom: Option<Duration>,
    /// Grow segments no further than this [default: 10000000]
    #[arg(long, value_name = "N", env = "LEAF_MAX_SEGMENT", value_parser = count())]
    max_segment: Option<u64>,
    /// How long a request may wait for the store
    #[arg(long, value_name = "TIME", env = "LEAF_TIMEOUT", value_parser = duration)]
    #[arg(default_value = "5s")]
    timeout: Duration,
    /// Close a connection that takes this long to send a request, or to take an answer
    #[arg(long, value_name = "TIME", env = "LEAF_IDLE_TIMEOUT", value_parser = duration)]
    #[arg(default_value = "10s")]
    idle_timeout: Duration,
    /// Close a key that no request has used for this long, which frees its memory
    #[arg(long, value_name = "TIME", env = "LEAF_CLOSE_IDLE_AFTER", value_parser = idle_time)]
    close_idle_after: Option<Duration>,
    #[command(flatten)]
    ceiling: Ceiling,
    /// Refuse a counter below this, since it must have been lost or restored
    #[arg(long, value_name = "N", env = "LEAF_FLOOR", default_value_t = 1, value_parser = up_to(MAX_ID))]
    floor: i64,
    /// Write the log as JSON, one event a line
    #[arg(long, env = "LEAF_LOG_JSON", value_parser = BoolishValueParser::new())]
    log_json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum PolicyName {
    /// Prefetch early, and grow segments with the traffic
    Adaptive,
    /// Prefetch one step when a tenth is left
    Fixed,
    /// Reserve one step when a request finds none
    #[value(alias = "on_demand")]
    OnDemand,
}

impl Serve {
    pub async fn run(self, urls: &Urls) -> anyhow::Result<()> {
        self.start_logging();
        let (policy, token) = (self.policy(), Token::find(self.token_file.as_deref())?);
        let Stores { store, pair, .. } = urls.connect().await?;
        let metrics = Metrics::new(pair);
        let store = Timed::new(store, &metrics);
        let mut builder = Allocator::builder(store).policy(policy).timeout(self.timeout);
        if let Some(time) = self.close_idle_after {
            builder = builder.close_idle_after(time);
        }
        let allocator = builder.ceiling(self.ceiling.get()).floor(self.floor).build()?;
        // Held to the end, so that they are never closed as idle.
        let _warm = try_join_all(self.warm.iter().map(|key| allocator.sequence(key))).await?;

        let stop = listener::stop_signal()?;
        let socket = listener::bind(self.listen);
        let socket = socket.map_err(|why| anyhow!("cannot listen on {}: {why}", self.listen))?;
        if token.is_none() && !self.listen.ip().to_canonical().is_loopback() {
            tracing::warn!("listening beyond loopback with no token: anyone can use up IDs");
        }
        tracing::info!("listening on http://{}", socket.local_addr()?);
        let app = Arc::new(App::new(allocator, metrics, token, self.timeout));
        listener::serve(socket, app, self.idle_timeout, stop).await;
        Ok(())
    }

    fn policy(&self) -> Policy {
        let mut policy = match (self.policy, self.step) {
            (PolicyName::Adaptive, Some(step)) => Policy::adaptive().step(step),
            (PolicyName::Fixed, Some(step)) => Policy::fixed(step),
            (PolicyName::OnDemand, Some(step)) => Policy::on_demand(step),
            // The parser has insisted on a step for the other two.
            (_, None) => Policy::adaptive(),
        };
        if let Some(headroom) = self.headroom {
            policy = policy.headroom(headroom);
        }
        if let Some(most) = self.max_segment { policy.max_segment(most) } else { policy }
    }

    fn start_logging(&self) {
        let filter = EnvFilter::try_from_env("LEAF_LOG").unwrap_or_else(|_| "info".into());
        let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
        let log = log.log_internal_errors(false);
        if self.log_json {
            log.json().init();
        } else {
            log.with_ansi(io::stderr().is_terminal()).init();
        }
    }
}

fn duration(text: &str) -> anyhow::Result<Duration> {
    const DAY: Duration = Duration::from_secs(24 * 60 * 60);
    match humantime::parse_duration(text)? {
        time if time.is_zero() || time > DAY => bail!("it must be above zero and at most a day"),
        time => Ok(time),
    }
}

fn idle_time(text: &str) -> anyhow::Result<Duration> {
    let time = humantime::parse_duration(text)?;
    // The allocator has the limits, and here its refusal comes with the flag's name.
    Allocator::builder(MemoryStore::new()).close_idle_after(time).build()?;
    Ok(time)
}
