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
    uses_proxy: bool,
}

impl<'a> Subject<'a> {
    pub fn new(contender: Contender, plan: &'a Plan) -> Self {
        Self { contender, plan, checker: Arc::default(), uses_proxy: false }
    }

    /// A new client with nothing between it and the store.
    pub async fn direct(&self) -> Result<Line> {
        let store = (self.contender.connect)(self.contender.url.clone()).await?;
        Ok(Line::new(store, &self.checker, None))
    }

    /// A new client, behind a proxy if the store can be reached through one.
    pub async fn indirect(&self, delay: Duration) -> anyhow::Result<Arc<Line>> {
        let line = if self.uses_proxy { self.proxied().await? } else { self.direct().await? };
        Ok(Arc::new(line.with_delay(delay)))
    }

    /// A proxy is no use for a file, under a checked certificate, or if the driver goes round it
    /// to the members of a cluster.
    pub async fn try_proxy(&mut self) -> bool {
        let carries_traffic = async {
            let line = self.proxied().await?;
            anyhow::Ok(round_trips(&line, &key(&line, "proxy").await?, 10).await? >= Some(1.0))
        };
        self.uses_proxy = carries_traffic.await.unwrap_or(false);
        self.uses_proxy
    }

    async fn proxied(&self) -> anyhow::Result<Line> {
        let proxy = Proxy::start(&self.contender.url)?;
        let store = (self.contender.connect)(proxy.url().to_owned()).await?;
        Ok(Line::new(store, &self.checker, Some(proxy)))
    }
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
