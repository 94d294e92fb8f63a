use std::{sync::Arc, time::Instant};

use leaf_core::{
    Result,
    backend::{BatchResult, Request, Reservation, SegmentStore},
};
use prometheus_client::metrics::histogram::Histogram;

use crate::metrics::Metrics;

type Store = Arc<dyn SegmentStore>;

/// A store that records how long its reservations take.
pub(crate) struct Timed {
    store: Store,
    seconds: Histogram,
}

impl Timed {
    pub fn new(store: Store, metrics: &Metrics) -> Self {
        Self { store, seconds: metrics.reservation_seconds.clone() }
    }

    async fn timed_one(&self, request: &Request) -> Result<Reservation> {
        self.timed(1, self.store.reserve(request)).await
    }

    async fn timed_many(&self, requests: &[Request]) -> BatchResult<Reservation> {
        self.timed(requests.len(), self.store.reserve_many(requests)).await
    }

    /// Every reservation in a batch took as long as the batch.
    async fn timed<T>(&self, reservations: usize, call: impl Future<Output = T>) -> T {
        let started = Instant::now();
        let result = call.await;
        let seconds = started.elapsed().as_secs_f64();
        for _ in 0..reservations {
            self.seconds.observe(seconds);
        }
        result
    }
}

leaf_core::forward_segment_store!([] Timed, |self| self.store, reserve: timed_one, reserve_many: timed_many);
