use std::time::Instant;

use leaf_any::{
    Result,
    backend::{Request, Reservation, SegmentStore},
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

    async fn timed_reserve(&self, request: &Request) -> Result<Reservation> {
        let started = Instant::now();
        let result = self.store.reserve(request).await;
        self.seconds.observe(started.elapsed().as_secs_f64());
        result
    }
}

leaf_any::forward_segment_store!([] Timed, |self| self.store, |request| self.timed_reserve(request));
