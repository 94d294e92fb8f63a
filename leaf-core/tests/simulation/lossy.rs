//! A store that keeps every state it has been in, so that it can fall back to any of them.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use fastrand::Rng;
use leaf_core::{backend::*, *};
use tokio::time::sleep;

type Counters = BTreeMap<Key, Counter>;

struct Shared {
    rng: Rng,
    /// Every state so far, for each primary. There are two after a split.
    journals: Vec<Vec<Counters>>,
    /// Whether calls fail, before or after they take effect.
    is_flaky: bool,
}

/// One node's view of the store.
#[derive(Clone)]
pub struct LossyStore {
    node: usize,
    /// Without it, the store is like one that was written for the first release.
    heeds_floors: bool,
    limits: Limits,
    shared: Arc<Mutex<Shared>>,
}

impl LossyStore {
    pub fn new(mut rng: Rng) -> Self {
        let limits = Limits::default().with_max_calls(4).with_max_batch_keys(rng.usize(1..8));
        let heeds_floors = rng.u8(..4) > 0;
        let shared = Shared { rng, journals: vec![vec![Counters::new()]], is_flaky: false };
        Self { node: 0, heeds_floors, limits, shared: Arc::new(Mutex::new(shared)) }
    }

    pub fn for_node(&self, node: usize) -> Self {
        Self { node, ..self.clone() }
    }

    pub fn heeds_floors(&self) -> bool {
        self.heeds_floors
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap()
    }

    pub fn set_flaky(&self, is_flaky: bool) {
        self.lock().is_flaky = is_flaky;
    }

    /// Loses some of the last writes, one key, or everything, or else splits in two or ends a split.
    pub fn lose(&self, rng: &mut Rng) {
        let journals = &mut self.lock().journals;
        let (kind, chosen) = (rng.u8(..6), rng.usize(..journals.len()));
        let journal = &mut journals[chosen];
        match kind {
            0 => journal.truncate(journal.len().saturating_sub(1).max(1)),
            1 => journal.truncate(rng.usize(1..=journal.len())),
            2 => {
                let mut counters = journal.last().unwrap().clone();
                let lost = rng.choice(Vec::from_iter(counters.keys().cloned()));
                counters.retain(|key, _| Some(key) != lost.as_ref());
                journal.push(counters);
            }
            3 => journal.truncate(1),
            _ if journals.len() == 1 => journals.push(journals[0].clone()),
            _ => drop(journals.remove(chosen)),
        }
    }

    async fn call<T>(&self, action: impl FnOnce(&mut Counters) -> Result<T>) -> Result<T> {
        let (before, after, fault) = {
            let Shared { rng, is_flaky, .. } = &mut *self.lock();
            (rng.u64(..15), rng.u64(..15), if *is_flaky { rng.u8(..10) } else { 9 })
        };
        let failure = || Err(Error::new(ErrorKind::Unavailable, "simulated"));
        sleep(Duration::from_millis(before)).await;
        if fault == 0 {
            return failure();
        }
        let result = {
            let journals = &mut self.lock().journals;
            let count = journals.len();
            let journal = &mut journals[self.node % count];
            let mut counters = journal.last().unwrap().clone();
            let result = action(&mut counters);
            if Some(&counters) != journal.last() {
                journal.push(counters);
            }
            result
        };
        sleep(Duration::from_millis(after)).await;
        if fault == 1 { failure() } else { result }
    }
}

fn existing<'a>(counters: &'a mut Counters, key: &Key) -> Result<&'a mut Counter> {
    counters.get_mut(key).ok_or_else(|| Error::unknown_key(key))
}

#[async_trait]
impl SegmentStore for LossyStore {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        self.call(|counters| {
            let counter = existing(counters, request.key())?;
            let answer = if self.heeds_floors {
                request.try_against(counter)?
            } else {
                request.against(counter)
            };
            if let Some(range) = answer.range() {
                *counter = counter.clone().with_next_id(range.end);
            }
            Ok(answer)
        })
        .await
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        self.call(|counters| {
            let is_missing = !counters.contains_key(key);
            counters.entry(key.clone()).or_insert_with(|| Counter::starting(key, new));
            Ok(is_missing)
        })
        .await
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        self.call(|counters| Ok(counters.get(key).cloned())).await
    }

    async fn list(&self, _: &PageRequest) -> Result<Page> {
        self.call(|counters| Ok(Page::new(counters.values().cloned().collect(), None))).await
    }

    async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        self.call(|counters| {
            let counter = existing(counters, key)?;
            *counter = change.applied_to(counter.clone());
            Ok(counter.clone())
        })
        .await
    }

    async fn audit(&self) -> Result<Audit> {
        Ok(Audit::new("lossy"))
    }

    fn limits(&self) -> Limits {
        self.limits
    }
}
