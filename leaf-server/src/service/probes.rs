//! Asking each store now and then whether it is there, since full buffers hide an outage.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::join_all;
use leaf_core::{
    Key, Result,
    backend::{Side, StoreQueue},
};

use super::Service;
use crate::metrics::Health;

const INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Probe {
    side: Side,
    queue: StoreQueue,
    is_up: AtomicBool,
}

impl Probe {
    pub fn new(side: Side, queue: &StoreQueue) -> Self {
        Self { side, queue: queue.with_timeout(INTERVAL), is_up: true.into() }
    }

    async fn ask(&self) {
        let answer = read(&self.queue).await;
        let was_up = self.is_up.swap(answer.is_ok(), Relaxed);
        let store = self.side.name();
        match answer {
            Err(error) if was_up => tracing::warn!(store, %error, "a store does not answer"),
            Ok(()) if !was_up => tracing::info!(store, "a store is back"),
            _ => {}
        }
    }
}

/// Unlike a write, a read also fails if the login is refused.
pub(super) async fn read(queue: &StoreQueue) -> Result<()> {
    queue.get(&Key::new("readyz")?).await.map(drop)
}

impl Service {
    /// The task ends when the service is dropped.
    pub fn start_probing(self: &Arc<Self>) {
        tokio::spawn(keep_probing(Arc::downgrade(self)));
    }

    pub async fn health(&self) -> Health {
        Health {
            has_store_stopped: self.stop().await.is_some(),
            stores: self
                .probes
                .iter()
                .map(|probe| (probe.side, probe.is_up.load(Relaxed)))
                .collect(),
            witness: self.witness_state(),
            snowflake: self.snowflake(),
        }
    }
}

async fn keep_probing(service: Weak<Service>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let Some(service) = service.upgrade() else { return };
        join_all(service.probes.iter().map(Probe::ask)).await;
    }
}
