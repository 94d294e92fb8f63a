//! From the URLs that were given to a store, with its witness if it has one.

use std::{sync::Arc, time::Duration};

use anyhow::ensure;
use leaf_any::{
    ErrorKind, WitnessedStore,
    backend::{SegmentStore, StoreQueue, WitnessRecord},
};
use tokio::time::timeout;

use crate::{
    complaint,
    place::{Overlap, overlap},
};

const DEFAULT_FILE: &str = "leaf.db";
/// How long a start waits to hear that the witness refuses it.
const WITNESS_PATIENCE: Duration = Duration::from_secs(1);
/// Parts of the names of parameters.
const LAYOUT_PARAMETERS: [&str; 4] = ["leaf_layout", "leaf_table", "leaf_counter_holds", "_column"];
const PUBLIC_PARAMETERS: [&str; 13] = [
    "leaf_", "ssl", "tls", "host", "port", "socket", "dbname", "user", "schema", "path", "direct",
    "replica", "source",
];
pub const SAME_SERVER: &str = "the primary and the witness are on one server, so one restore or \
                               failover can set back both: move the witness to another";

pub struct Urls {
    primary: String,
    witness: Option<String>,
}

/// What a command connects for.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Purpose {
    Use,
    /// To pause the witness, which need not work for that.
    Pause,
}

pub struct Stores {
    /// The pair if there is a witness, and otherwise the primary.
    pub store: Arc<dyn SegmentStore>,
    pub pair: Option<WitnessedStore>,
    pub share_a_server: bool,
}

impl Stores {
    /// For a command that has no allocator, whose own queue it would otherwise use.
    pub fn queue(&self) -> StoreQueue {
        StoreQueue::new(Arc::clone(&self.store))
    }
}

impl Urls {
    pub fn new(primary: Option<String>, witness: Option<String>) -> anyhow::Result<Self> {
        Ok(Self { primary: primary.map_or_else(default_url, Ok)?, witness })
    }

    /// The primary's URL, without its password.
    pub fn primary_name(&self) -> leaf_any::Result<String> {
        Ok(leaf_any::read_url(&self.primary)?.to_string())
    }

    /// The primary's URL with this layout and table in place of its own, and with no secret in it.
    pub fn attaching(&self, parameters: &str) -> leaf_any::Result<String> {
        let url = leaf_any::read_url(&self.primary)?;
        let shown = |(name, value): (&str, &str)| {
            let has =
                |parts: &[&str]| parts.iter().any(|part| name.to_ascii_lowercase().contains(part));
            let value = if has(&PUBLIC_PARAMETERS) && !has(&["pass"]) { value } else { "***" };
            (!has(&LAYOUT_PARAMETERS)).then(|| format!("{name}={value}&"))
        };
        let kept: String = url.parameters().filter_map(shown).collect();
        Ok(format!("{url}?{kept}{parameters}"))
    }

    /// The names that lead to the primary's counters, such as its table's, each also without its schema.
    pub fn names(&self) -> leaf_any::Result<Vec<String>> {
        let location = leaf_any::locate(&self.primary)?;
        let parts = location.names().iter().flat_map(|name| name.split('.').chain([name.as_str()]));
        Ok(parts.map(str::to_owned).collect())
    }

    pub fn schema(&self) -> leaf_any::Result<String> {
        leaf_any::schema(&self.primary)
    }

    /// Whether the primary is a Leaf service.
    pub fn is_a_service(&self) -> leaf_any::Result<bool> {
        Ok(leaf_any::read_url(&self.primary)?.scheme().starts_with("leaf"))
    }

    pub fn has_witness(&self) -> bool {
        self.witness.is_some()
    }

    /// An unsafe store is what the audit is there to describe.
    pub fn allowing_unsafe(&self) -> anyhow::Result<Self> {
        let witness =
            self.witness.as_deref().map(allowing_unsafe).transpose().map_err(of_witness)?;
        Ok(Self { primary: allowing_unsafe(&self.primary)?, witness })
    }

    pub async fn connect_primary(&self) -> leaf_any::Result<StoreQueue> {
        Ok(StoreQueue::new(leaf_any::connect(&self.primary).await?))
    }

    pub async fn connect(&self) -> anyhow::Result<Stores> {
        self.connect_for(Purpose::Use).await
    }

    pub async fn connect_for(&self, purpose: Purpose) -> anyhow::Result<Stores> {
        let Some(witness) = &self.witness else {
            let store = leaf_any::connect(&self.primary).await?;
            return Ok(Stores { store, pair: None, share_a_server: false });
        };
        let primary_url = leaf_any::read_url(&self.primary)?;
        let witness_url = leaf_any::read_url(witness).map_err(of_witness)?;
        let overlap = overlap(&primary_url, &witness_url).await?;
        // The pair itself notices one store behind two proxies, but only once it reserves.
        ensure!(
            overlap != Overlap::SameStore,
            "the primary and the witness are the same store, which cannot vouch for itself: give \
             as the witness a database that shares no backup or failover with the primary"
        );
        let share_a_server = overlap == Overlap::SameServer;
        if share_a_server {
            tracing::warn!(target: "leaf_core::audit", "at risk: {SAME_SERVER}");
        }
        let primary = leaf_any::connect(&self.primary);
        let pair = WitnessedStore::connect(primary, self.connect_witness(witness, purpose)).await?;
        Ok(Stores { store: Arc::new(pair.clone()), pair: Some(pair), share_a_server })
    }

    /// A witness that is away may be paused, so only a refusal keeps the process from starting. Even a
    /// denied login does not if the witness is paused, or is about to be.
    async fn connect_witness(
        &self,
        url: &str,
        purpose: Purpose,
    ) -> leaf_any::Result<Arc<dyn SegmentStore>> {
        let witness = leaf_any::connect_lazily(url)?;
        match timeout(WITNESS_PATIENCE, witness.history()).await {
            Ok(Err(refusal)) if !refusal.is_retryable() => {
                let is_harmless = refusal.kind() == ErrorKind::Denied
                    && (purpose == Purpose::Pause || self.is_witness_paused().await);
                if is_harmless { Ok(witness) } else { Err(refusal) }
            }
            _ => Ok(witness),
        }
    }

    async fn is_witness_paused(&self) -> bool {
        let record = async { WitnessRecord::read(&self.connect_primary().await?).await };
        matches!(record.await, Ok(Some(record)) if record.is_paused())
    }
}

fn default_url() -> anyhow::Result<String> {
    // Another folder means another counter, which must not come as a surprise.
    let path = std::path::absolute(DEFAULT_FILE)?;
    complaint::say(&format!("using sqlite://{} (see --store)", path.display()));
    Ok(format!("sqlite://{DEFAULT_FILE}"))
}

fn of_witness(error: leaf_any::Error) -> anyhow::Error {
    let message = format!("in the witness: {error}");
    anyhow::Error::new(error).context(message)
}

fn allowing_unsafe(url: &str) -> leaf_any::Result<String> {
    let mut url = leaf_any::read_url(url)?;
    url.take_parameter("leaf_allow_unsafe")?;
    let joint = if url.parameter_names().next().is_some() { '&' } else { '?' };
    Ok(format!("{}{joint}leaf_allow_unsafe=true", url.expose()))
}
