use std::{sync::Arc, time::Duration};

use leaf_core::{
    Allocator, ErrorKind, Key, NewKey, Policy, Recovery, Sequence, Stats,
    backend::{Backend, Change, SegmentStore, StoreBuilder},
};
use tokio::task::JoinSet;

use super::support::report;
use crate::{Ledger, eventually, fresh_key};

const STEP: u64 = 20;

/// Three allocators drawing from one fresh key with small steps. Every ID is checked.
///
/// Its methods panic when what they wait for does not come, or an ID repeats.
///
/// ```
/// use leaf_redis::RedisStore;
/// use leaf_testkit::{faults::Load, servers::{Database, Recipe}};
///
/// # #[tokio::main] async fn main() -> std::io::Result<()> {
/// let mut server = Recipe::new(Database::Redis).start()?;
/// let mut load = Load::start::<RedisStore>(&server.url()).await;
/// server.kill();
/// load.expect_failures().await;
/// server.restart()?;
/// load.expect_progress().await;
/// load.finish("server killed");
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Load {
    key: Key,
    sequences: Vec<Sequence>,
    ledger: Arc<Ledger>,
    workers: JoinSet<()>,
    faults: u32,
}

impl Load {
    /// Starts the allocators, each with a store of its own, and waits until all have issued IDs.
    pub async fn start<S: Backend>(url: &str) -> Self {
        let mut load = Self {
            key: fresh_key(),
            sequences: Vec::new(),
            ledger: Arc::default(),
            workers: JoinSet::new(),
            faults: 0,
        };
        for policy in [
            Policy::fixed(STEP),
            Policy::on_demand(STEP),
            Policy::adaptive().step(STEP).max_segment(STEP * 3),
        ] {
            let store = StoreBuilder::<S>::new(url).connect().await.expect("connect");
            let allocator = Allocator::builder(store).policy(policy).build().expect("build");
            let sequence = allocator.sequence_or_create(&load.key, NewKey::default()).await;
            let sequence = sequence.expect("the key opens");
            load.workers.spawn(work(sequence.clone(), Arc::clone(&load.ledger)));
            load.sequences.push(sequence);
        }
        load.expect_progress().await;
        load
    }

    pub(super) fn key(&self) -> &Key {
        &self.key
    }

    /// Waits until every allocator has issued IDs from several new ranges.
    pub async fn expect_progress(&mut self) {
        self.wait("every allocator issues new IDs", |before, now| {
            assert!(!now.is_stopped(), "{:?}", now.last_error());
            now.issued() > before.issued() + before.buffered() + 10 * STEP
        })
        .await;
    }

    /// Waits until every allocator has met a failure, which shows that a fault happened.
    pub async fn expect_failures(&mut self) {
        self.wait("every allocator fails", |before, now| now.failures() > before.failures()).await;
        self.count_fault();
    }

    /// Counts a fault that the test confirmed in another way.
    pub fn count_fault(&mut self) {
        self.faults += 1;
    }

    /// For a store that lost reservations: checks that every allocator refuses to go on and a
    /// fresh one stops at its floor, then raises the counter, resumes, and waits for progress.
    pub async fn expect_refusal_then_recover(&mut self, store: impl SegmentStore) {
        const REFUSALS: [ErrorKind; 2] = [ErrorKind::CounterMovedBack, ErrorKind::UnknownKey];
        for sequence in &self.sequences {
            let refused = async || match sequence.next_id().await {
                Ok(id) => self.ledger.record(id..id + 1).map(|()| None).expect("no repeat"),
                Err(error) => REFUSALS.contains(&error.kind()).then_some(()),
            };
            eventually("every allocator refuses", refused).await;
        }
        self.count_fault();

        let fresh =
            Allocator::builder(store).floor(self.ledger.highest() + 1).build().expect("build");
        let opened = fresh.sequence_or_create(&self.key, NewKey::default()).await;
        assert_eq!(opened.expect_err("the floor stops it").kind(), ErrorKind::CounterMovedBack);

        let marks = self.sequences.iter().map(|sequence| sequence.stats().highest_reserved());
        let safe = marks.max().unwrap_or_default() + 1000;
        let store = fresh.store();
        store
            .create(&self.key, &NewKey::default().with_first_id(safe).ignoring_history())
            .await
            .expect("create");
        store.update(&self.key, &Change::default().with_next_id(safe)).await.expect("raise");
        Recovery::nothing_lost().run(fresh.queue()).await.expect("renew the mark");
        for sequence in &self.sequences {
            sequence.resume().await.expect("resume");
        }
        self.expect_progress().await;
    }

    /// Stops the load and prints its counts.
    pub fn finish(mut self, fault: &str) {
        self.check_workers();
        assert!(self.faults > 0, "no fault was confirmed");
        report(fault, self.faults, self.ledger.count());
    }

    async fn wait(&mut self, what: &str, done: impl Fn(&Stats, &Stats) -> bool) {
        let before: Vec<Stats> = self.sequences.iter().map(Sequence::stats).collect();
        eventually(what, async || {
            self.check_workers();
            let mut pairs = before.iter().zip(&self.sequences);
            pairs.all(|(before, sequence)| done(before, &sequence.stats())).then_some(())
        })
        .await;
    }

    fn check_workers(&mut self) {
        if let Some(ended) = self.workers.try_join_next() {
            panic!("a worker ended: {ended:?}");
        }
    }
}

async fn work(sequence: Sequence, ledger: Arc<Ledger>) {
    loop {
        match sequence.next_ids(fastrand::u64(1..=STEP)).await {
            Ok(ids) => {
                for range in ids.ranges() {
                    ledger.record(range).expect("no repeat");
                }
            }
            Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
        }
        tokio::task::yield_now().await;
    }
}
