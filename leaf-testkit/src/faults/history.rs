//! A load that shows whether a store's history guard stops what it must, and nothing else.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use leaf_core::{
    Allocator, Error, Key, NewKey, Policy, Recovery, Result,
    backend::{Backend, History, Request, SegmentStore, StoreQueue},
};
use tokio::task::JoinSet;

use super::support::{connect, report};
use crate::{Ledger, conformance::Store, eventually, fresh_key, with_options};

const STEP: u64 = 20;
/// Enough for an allocator's refills to come in batches.
const KEYS: usize = 4;

/// Three allocators with default settings, each drawing from the same few keys, and a control whose
/// guard is off. Its methods panic when an ID repeats, or what they wait for does not come.
///
/// ```
/// use leaf_redis::RedisStore;
/// use leaf_testkit::{faults::HistoryTrial, servers::{Database, Recipe}};
///
/// # #[tokio::main] async fn main() -> std::io::Result<()> {
/// let mut server = Recipe::new(Database::Redis).start()?;
/// let mut trial = HistoryTrial::<RedisStore>::start(&server.url()).await;
/// server.restart()?;
/// trial.expect_no_stop("a restart").await;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct HistoryTrial<S> {
    url: String,
    keys: Vec<Arc<Tracked>>,
    clients: Vec<Arc<Client>>,
    control: Arc<Tracked>,
    control_store: Arc<S>,
    workers: JoinSet<()>,
}

#[derive(Debug)]
struct Tracked {
    key: Key,
    ledger: Ledger,
}

/// One allocator's use of one key.
#[derive(Debug, Default)]
struct Client {
    issued: AtomicU64,
    stops: AtomicU64,
    /// The first error that would have needed an operator, other than a stop.
    lasting_error: Mutex<Option<Error>>,
}

impl<S: Backend> HistoryTrial<S> {
    /// Starts the load, and waits until it has issued IDs.
    pub async fn start(url: &str) -> Self {
        let tracked = || Arc::new(Tracked { key: fresh_key(), ledger: Ledger::default() });
        let mut trial = Self {
            url: url.to_owned(),
            keys: (0..KEYS).map(|_| tracked()).collect(),
            clients: Vec::new(),
            control: tracked(),
            control_store: connect::<S>(&with_options(url, "leaf_allow_unsafe=true")).await.into(),
            workers: JoinSet::new(),
        };
        for policy in [
            Policy::fixed(STEP),
            Policy::on_demand(STEP),
            Policy::adaptive().step(STEP).max_segment(STEP * 3),
        ] {
            let allocator = Allocator::builder(connect::<S>(url).await).policy(policy).build();
            let allocator = allocator.expect("build");
            for tracked in &trial.keys {
                let sequence = allocator.sequence_or_create(&tracked.key, NewKey::default()).await;
                let client = Arc::<Client>::default();
                let work = draw(sequence.expect("open"), Arc::clone(tracked), Arc::clone(&client));
                trial.workers.spawn(work);
                trial.clients.push(client);
            }
        }
        trial.control_store.create(&trial.control.key, &NewKey::default()).await.expect("create");
        trial.expect_progress().await;
        trial
    }

    /// Waits until every allocator has issued more than it can have had in its buffer. The control
    /// reserves a range too, so call this between a backup and its restore.
    pub async fn expect_progress(&mut self) {
        let issued = |client: &Arc<Client>| client.issued.load(Relaxed);
        let before: Vec<u64> = self.clients.iter().map(issued).collect();
        eventually("every allocator issues new IDs", async || {
            self.check_workers();
            let mut counts = self.clients.iter().map(issued).zip(&before);
            counts.all(|(now, before)| now > before + 8 * STEP).then_some(())
        })
        .await;
        let range = self.reserve_without_the_guard().await;
        // It has repeated IDs on purpose since an earlier loss.
        let _ = self.control.ledger.record(range);
    }

    /// For an event that loses nothing: checks that running and fresh processes go on, and that no
    /// call has failed in a way that lasts.
    pub async fn expect_no_stop(&mut self, event: &str) {
        self.expect_progress().await;
        for client in &self.clients {
            assert_eq!(client.stops.load(Relaxed), 0, "{event} stopped the store");
            let lasting_error = client.lasting_error.lock().expect("lock").take();
            assert!(lasting_error.is_none(), "after {event}: {lasting_error:?}");
        }
        let fresh = connect::<S>(&self.url).await;
        assert_eq!(fresh.history().await.expect("history"), History::Intact, "after {event}");
        self.draw_from_each(&Allocator::new(fresh)).await.expect("a fresh process goes on");
        report(&format!("no stop after {event}"), 1, self.ids());
    }

    /// For a loss: checks that running and fresh processes stop, with an error that mentions
    /// `cause`, while the control repeats an ID. Then recovers by a margin, and checks that the
    /// running processes go on.
    pub async fn expect_stop_then_recover(&mut self, event: &str, cause: &str) {
        let stops = |client: &Arc<Client>| client.stops.load(Relaxed);
        let before: Vec<u64> = self.clients.iter().map(stops).collect();
        eventually(&format!("{event} stops every allocator"), async || {
            self.check_workers();
            self.clients
                .iter()
                .map(stops)
                .zip(&before)
                .all(|(now, before)| now > *before)
                .then_some(())
        })
        .await;

        let fresh: Store = Arc::new(connect::<S>(&self.url).await);
        let allocator = Allocator::new(Arc::clone(&fresh));
        let requests: Vec<Request> =
            self.keys.iter().map(|tracked| Request::new(tracked.key.clone(), 1)).collect();
        let batch = fresh.reserve_many(&requests).await.and_then(|mut answers| answers.remove(0));
        for refused in [
            self.draw_from_each(&allocator).await,
            batch.map(drop),
            fresh.create(&fresh_key(), &NewKey::default()).await.map(drop),
        ] {
            let error = refused.expect_err(event);
            let text = error.to_string();
            assert!(error.is_history_change(), "after {event}: {error}");
            assert!(text.contains(cause) && text.contains("leaf recover"), "after {event}: {text}");
        }
        let repeated = self.reserve_without_the_guard().await;
        assert!(self.control.ledger.record(repeated).is_err(), "{event} lost nothing");

        let plan = Recovery::by_margin().run(&StoreQueue::new(fresh)).await.expect("recover");
        assert!(plan.raises().len() > KEYS, "{plan:?}");
        self.expect_progress().await;
        self.draw_from_each(&allocator).await.expect("the fresh process goes on");
        let again = Recovery::by_margin().run(allocator.queue()).await.expect("recover again");
        assert!(again.changes_nothing(), "{again:?}");
        for client in &self.clients {
            client.stops.store(0, Relaxed);
            client.lasting_error.lock().expect("lock").take();
        }
        report(&format!("stop after {event}"), 1, self.ids());
    }

    async fn reserve_without_the_guard(&self) -> std::ops::Range<i64> {
        let request = Request::new(self.control.key.clone(), STEP);
        let reserve = async || self.control_store.reserve(&request).await.ok()?.range();
        eventually("the control reserves", reserve).await
    }

    async fn draw_from_each(&self, allocator: &Allocator) -> Result<()> {
        for tracked in &self.keys {
            let range = allocator.reserve(&tracked.key, STEP).await?;
            tracked.ledger.record(range).expect("no repeat");
        }
        Ok(())
    }

    fn ids(&self) -> u64 {
        self.keys.iter().map(|tracked| tracked.ledger.count()).sum()
    }

    fn check_workers(&mut self) {
        if let Some(ended) = self.workers.try_join_next() {
            panic!("a worker ended: {ended:?}");
        }
    }
}

async fn draw(sequence: leaf_core::Sequence, tracked: Arc<Tracked>, client: Arc<Client>) {
    loop {
        match sequence.next_ids(fastrand::u64(1..=STEP)).await {
            Ok(ids) => {
                for range in ids.ranges() {
                    client.issued.fetch_add(range.end.abs_diff(range.start), Relaxed);
                    tracked.ledger.record(range).expect("no repeat");
                }
            }
            Err(error) if error.is_history_change() => _ = client.stops.fetch_add(1, Relaxed),
            Err(error) if error.is_retryable() => {}
            Err(error) => {
                assert!(!sequence.stats().is_stopped(), "the key needs a resume: {error}");
                client.lasting_error.lock().expect("lock").get_or_insert(error);
            }
        }
        // A new replica replays the whole history, so that must grow slowly.
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
