use std::{sync::Arc, time::Duration};

use anyhow::Context;
use leaf_core::{
    Allocator, Key, NewKey, Policy, Result, Sequence,
    backend::{Request, SegmentStore},
};
use leaf_testkit::faults::Proxy;

use crate::{Contender, Plan, checker::Checker, line::Line};

/// A store while it is being measured.
pub struct Subject<'a> {
    pub contender: Contender,
    pub plan: &'a Plan,
    pub checker: Arc<Checker>,
    /// For the store, and for its witness.
    uses_proxy: [bool; 2],
}

impl<'a> Subject<'a> {
    pub fn new(contender: Contender, plan: &'a Plan) -> Self {
        Self { contender, plan, checker: Arc::default(), uses_proxy: [false; 2] }
    }

    /// A new client with nothing between it and the store.
    pub async fn direct(&self) -> anyhow::Result<Line> {
        self.line([false; 2], Duration::ZERO).await
    }

    /// A new client, behind a proxy if the store can be reached through one.
    pub async fn indirect(&self, delay: Duration) -> anyhow::Result<Arc<Line>> {
        Ok(Arc::new(self.line(self.uses_proxy, delay).await?))
    }

    /// A proxy is no use for a file, under a checked certificate, or if the driver goes round it
    /// to the members of a cluster.
    pub async fn try_proxy(&mut self) -> bool {
        let stores = std::iter::once(&self.contender).chain(self.contender.witness.as_deref());
        let mut all_do = true;
        for (store, uses_proxy) in stores.zip(&mut self.uses_proxy) {
            let carries_traffic = async {
                let line = connect(store, true, &Arc::default()).await?;
                anyhow::Ok(round_trips(&line, &key(&line, "proxy").await?, 10).await? >= Some(1.0))
            };
            *uses_proxy = carries_traffic.await.unwrap_or(false);
            all_do &= *uses_proxy;
        }
        all_do
    }

    async fn line(&self, uses_proxy: [bool; 2], delay: Duration) -> anyhow::Result<Line> {
        let Some(witness) = &self.contender.witness else {
            return Ok(connect(&self.contender, uses_proxy[0], &self.checker)
                .await?
                .with_delay(delay));
        };
        // What counts is the ranges that the pair grants, so its stores get checkers of their own.
        let primary = connect(&self.contender, uses_proxy[0], &Arc::default()).await?;
        let witness = connect(witness, uses_proxy[1], &Arc::default()).await?;
        Ok(Line::pair(primary.with_delay(delay), witness.with_delay(delay), &self.checker))
    }
}

async fn connect(
    store: &Contender,
    uses_proxy: bool,
    checker: &Arc<Checker>,
) -> anyhow::Result<Line> {
    let proxy = uses_proxy.then(|| Proxy::start(&store.url)).transpose()?;
    let url = proxy.as_ref().map_or(&*store.url, Proxy::url).to_owned();
    Ok(Line::new((store.connect)(url).await?, checker, proxy))
}

/// Names stay the same from run to run, so that a store does not fill up with them.
pub async fn key(store: &dyn SegmentStore, name: &str) -> Result<Key> {
    let key = Key::new(format!("leaf_bench_{name}"))?;
    store.create(&key, &NewKey::default()).await?;
    Ok(key)
}

/// Opens a key in an allocator of its own, as a process that has just started does.
pub async fn open(store: impl SegmentStore, name: &str, policy: Policy) -> Result<Sequence> {
    let key = key(&store, name).await?;
    // Long, so that the longest outage is waited out.
    let builder = Allocator::builder(store).timeout(Duration::from_secs(300));
    builder.policy(policy).build()?.sequence(key).await
}

pub async fn reserve(line: &Line, key: &Key, size: u64) -> anyhow::Result<()> {
    let reservation = line.reserve(&Request::new(key.clone(), size)).await?;
    reservation.range().map(drop).with_context(|| format!("key {key:?} has run out of IDs"))
}

/// The mean round trips of a reservation, over that many calls. `None` without a proxy.
pub async fn round_trips(line: &Line, key: &Key, calls: u32) -> anyhow::Result<Option<f64>> {
    let Some(before) = line.round_trips() else { return Ok(None) };
    for _ in 0..calls {
        reserve(line, key, 1).await?;
    }
    Ok(line.round_trips().map(|after| (after - before) as f64 / f64::from(calls)))
}
