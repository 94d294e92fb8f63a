//! One client's way to a store, which can be slowed and cut, and shows its ranges to the witness.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use leaf_core::{
    Error, ErrorKind, Result,
    backend::{Request, Reservation, SegmentStore},
};
use leaf_testkit::faults::{Link, Proxy};

use crate::{contender::Store, witness::Witness};

pub(crate) struct Line {
    store: Store,
    witness: Arc<Witness>,
    proxy: Option<Proxy>,
    /// These two stand in for a proxy where there is none.
    delay: Duration,
    is_cut: AtomicBool,
}

impl Line {
    pub fn new(store: Store, witness: &Arc<Witness>, proxy: Option<Proxy>) -> Self {
        let witness = Arc::clone(witness);
        Self { store, witness, proxy, delay: Duration::ZERO, is_cut: AtomicBool::new(false) }
    }

    pub fn with_delay(mut self, delay: Duration) -> Self {
        match &self.proxy {
            Some(proxy) => proxy.set_delay(delay),
            None => self.delay = delay,
        }
        self
    }

    pub fn set_cut(&self, is_cut: bool) {
        match &self.proxy {
            Some(proxy) => proxy.set(if is_cut { Link::Cut } else { Link::Up }),
            None => self.is_cut.store(is_cut, Relaxed),
        }
    }

    pub fn round_trips(&self) -> Option<u64> {
        self.proxy.as_ref().map(Proxy::round_trips)
    }

    async fn watched_reserve(&self, request: &Request) -> Result<Reservation> {
        if self.is_cut.load(Relaxed) {
            return Err(Error::new(ErrorKind::Unavailable, "the benchmark cut the store off"));
        }
        let delay = self.delay;
        if !delay.is_zero() {
            // Tokio's timer would round it up to the next millisecond.
            let _ = tokio::task::spawn_blocking(move || std::thread::sleep(delay)).await;
        }
        let reservation = self.store.reserve(request).await?;
        self.witness.granted(request.key(), reservation.range().unwrap_or_default());
        Ok(reservation)
    }
}

leaf_core::forward_segment_store!([] Line, |self| self.store, |request| self.watched_reserve(request));
