//! A store that keeps every state it has been in, so that it can fall back to any of them.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use fastrand::Rng;
use leaf_core::{backend::*, *};
use tokio::time::{Instant, sleep};

type Counters = BTreeMap<Key, Counter>;

struct Shared {
    rng: Rng,
    /// Every state so far, for each primary. There are two after a split.
    journals: Vec<Vec<Counters>>,
    /// Whether calls fail, before or after they take effect.
    is_flaky: bool,
    writes: Writes,
    /// How often it was restored in a way that its guard sees.
    restores: i64,
    /// Above every range that it ever granted.
    highest: i64,
    is_away: bool,
    restoring_until: Option<Instant>,
}

/// Longer than a round trip, so that no restore fits between a look at the history and a new mark.
const RESTORE_TIME: Duration = Duration::from_millis(100);
const MARK: &str = "~leaf/mark";

/// What becomes of a write, while reads go on working.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Writes {
    Succeed,
    /// As on a replica, or with a full disk.
    AreRefused,
    /// As while a transaction holds every row.
    FindKeysLocked,
}

/// One node's view of the store.
#[derive(Clone)]
pub struct LossyStore {
    node: usize,
    /// What each way to the store takes, beyond a random few milliseconds.
    distance: Duration,
    most_jitter_ms: u64,
    limits: Limits,
    shared: Arc<Mutex<Shared>>,
}

impl LossyStore {
    pub fn new(mut rng: Rng) -> Self {
        let limits = Limits::default().with_max_calls(4).with_max_batch_keys(rng.usize(1..8));
        let shared = Shared {
            rng,
            journals: vec![vec![Counters::new()]],
            is_flaky: false,
            writes: Writes::Succeed,
            restores: 0,
            highest: 0,
            is_away: false,
            restoring_until: None,
        };
        Self {
            node: 0,
            distance: Duration::ZERO,
            most_jitter_ms: 14,
            limits,
            shared: Arc::new(Mutex::new(shared)),
        }
    }

    pub fn for_node(&self, node: usize) -> Self {
        Self { node, ..self.clone() }
    }

    /// The view of a node whose round trips take this long, and hardly vary.
    pub fn at_round_trip(&self, time: Duration) -> Self {
        Self { distance: time / 2, most_jitter_ms: 1, ..self.clone() }
    }

    pub fn set_writes(&self, writes: Writes) {
        self.lock().writes = writes;
    }

    /// The sum of all counters.
    pub fn total(&self) -> i64 {
        let counters = self.lock().journals[0].last().unwrap().clone();
        counters.values().filter(|counter| !counter.key().is_internal()).map(Counter::next_id).sum()
    }

    /// The counter whose key starts like this, in each state so far.
    pub fn values_of(&self, prefix: &str) -> Vec<i64> {
        let value = |counters: &Counters| {
            let found =
                counters.values().find(|counter| counter.key().as_str().starts_with(prefix));
            found.map_or(0, Counter::next_id)
        };
        self.lock().journals[0].iter().map(value).collect()
    }

    pub fn highest(&self) -> i64 {
        self.lock().highest
    }

    pub fn set_away(&self, is_away: bool) {
        self.lock().is_away = is_away;
    }

    /// A store has a guard once its mark has been renewed.
    pub fn restore_visibly_to(&self, age: usize) {
        self.restore_to(age);
        self.lock().restores += 1;
        self.lock().restoring_until = Some(Instant::now() + RESTORE_TIME);
    }

    pub fn is_intact(&self) -> bool {
        let counters = self.lock().journals[0].last().unwrap().clone();
        self.history_of(&counters) == History::Intact
    }

    fn history_of(&self, counters: &Counters) -> History {
        let restores = self.lock().restores;
        match counters.get(MARK) {
            None => History::Unguarded,
            Some(mark) if mark.next_id() == restores => History::Intact,
            Some(_) => History::Changed(format!("it was restored {restores} times")),
        }
    }

    /// How many states it has been in.
    pub fn age(&self) -> usize {
        self.lock().journals[0].len()
    }

    pub fn restore_to(&self, age: usize) {
        self.lock().journals[0].truncate(age);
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
                let lost = rng.choice(counters.keys().cloned().collect::<Vec<_>>());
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
            let jitter = ..=self.most_jitter_ms;
            (rng.u64(jitter), rng.u64(jitter), if *is_flaky { rng.u8(..10) } else { 9 })
        };
        let failure = || Err(Error::new(ErrorKind::Unavailable, "simulated"));
        sleep(self.distance + Duration::from_millis(before)).await;
        let is_restoring = self.lock().restoring_until.is_some_and(|end| Instant::now() < end);
        if fault == 0 || is_restoring || self.lock().is_away {
            return failure();
        }
        let primary = self.node % self.lock().journals.len();
        let mut counters = self.lock().journals[primary].last().unwrap().clone();
        let result = action(&mut counters);
        if Some(&counters) != self.lock().journals[primary].last() {
            self.lock().journals[primary].push(counters);
        }
        sleep(self.distance + Duration::from_millis(after)).await;
        if fault == 1 { failure() } else { result }
    }

    async fn write<T>(
        &self,
        key: &Key,
        action: impl FnOnce(&mut Counters) -> Result<T>,
    ) -> Result<T> {
        let writes = self.lock().writes;
        self.call(|counters| match writes {
            Writes::Succeed => action(counters),
            Writes::AreRefused => Err(Error::new(ErrorKind::Unavailable, "read-only")),
            Writes::FindKeysLocked => Err(Error::busy(key)),
        })
        .await
    }
}

fn existing<'a>(counters: &'a mut Counters, key: &Key) -> Result<&'a mut Counter> {
    counters.get_mut(key).ok_or_else(|| Error::unknown_key(key))
}

#[async_trait]
impl SegmentStore for LossyStore {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        self.write(request.key(), |counters| {
            if !request.ignores_history() {
                self.history_of(counters).check()?;
            }
            let counter = existing(counters, request.key())?;
            let answer = request.try_against(counter)?;
            if let Some(range) = answer.range() {
                *counter = counter.clone().with_next_id(range.end);
                let highest = &mut self.lock().highest;
                *highest = range.end.max(*highest);
            }
            Ok(answer)
        })
        .await
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        self.write(key, |counters| {
            if !new.ignores_history() {
                self.history_of(counters).check()?;
            }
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
        self.write(key, |counters| {
            let counter = existing(counters, key)?;
            *counter = change.applied_to(counter.clone());
            Ok(counter.clone())
        })
        .await
    }

    async fn audit(&self) -> Result<Audit> {
        Ok(Audit::new("lossy"))
    }

    async fn history(&self) -> Result<History> {
        self.call(|counters| Ok(self.history_of(counters))).await
    }

    async fn renew_mark(&self) -> Result<()> {
        self.call(|counters| {
            let mark = Counter::new(Key::new(MARK)?, self.lock().restores);
            counters.insert(mark.key().clone(), mark);
            Ok(())
        })
        .await
    }

    fn limits(&self) -> Limits {
        self.limits
    }
}
