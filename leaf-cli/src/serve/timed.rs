use std::time::Instant;

use leaf_any::{
    Key, NewKey, Result,
    backend::{
        Audit, Change, Counter, Page, PageRequest, Request, Reservation, SegmentStore, async_trait,
    },
};
use prometheus_client::metrics::histogram::Histogram;

use super::metrics::Metrics;
use crate::store::Store;

/// A store that records how long its reservations take.
pub struct Timed {
    store: Store,
    seconds: Histogram,
}

impl Timed {
    pub fn new(store: Store, metrics: &Metrics) -> Self {
        Self { store, seconds: metrics.reservation_seconds.clone() }
    }
}

#[async_trait]
impl SegmentStore for Timed {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        let started = Instant::now();
        let result = self.store.reserve(request).await;
        self.seconds.observe(started.elapsed().as_secs_f64());
        result
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        self.store.create(key, new).await
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        self.store.get(key).await
    }

    async fn list(&self, request: &PageRequest) -> Result<Page> {
        self.store.list(request).await
    }

    async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        self.store.update(key, change).await
    }

    async fn audit(&self) -> Result<Audit> {
        self.store.audit().await
    }
}
