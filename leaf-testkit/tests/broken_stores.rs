//! The suite must reject each of these stores, and accept a sound one.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock, Mutex},
};

use leaf_core::{Error, Key, MemoryStore, NewKey, Result, backend::*};
use leaf_testkit::{
    Ledger, block_on,
    conformance::{Store, batches, contract, races},
};

async fn memory() -> MemoryStore {
    static STORE: LazyLock<MemoryStore> = LazyLock::new(MemoryStore::new);
    STORE.clone()
}

leaf_testkit::conformance_tests!(memory);

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    NotAtomic,
    Wrapping,
    Recreating,
    OffByOne,
    IgnoringCase,
    IgnoringTheFloor,
    AdvancingBelowTheFloor,
    OverlappingAtTheEnd,
    SortingResults,
    FailingTogether,
    BlamingNeighbours,
    SharingARange,
}

struct Flawed {
    flaw: Flaw,
    counters: Mutex<BTreeMap<String, Counter>>,
}

impl Flawed {
    fn slot(&self, key: &Key) -> String {
        if self.flaw == Flaw::IgnoringCase { key.as_str().to_lowercase() } else { key.to_string() }
    }

    fn advance(&self, request: &Request, counter: Counter) -> (Result<Reservation>, Counter) {
        let next = counter.next_id();
        let size = request.size() as i64;
        let sound = match (self.flaw, request.try_against(&counter)) {
            (_, Ok(sound)) => sound,
            (Flaw::IgnoringTheFloor, Err(_)) => Reservation::granted(next..next + size),
            (Flaw::AdvancingBelowTheFloor, error) => {
                return (error, counter.with_next_id(next + size));
            }
            (_, error) => return (error, counter),
        };
        let end = request.ceiling() + 1;
        let (range, stored) = match (self.flaw, sound.range()) {
            (Flaw::Wrapping, None) if end == i64::MAX => {
                (next..next.wrapping_add(size), next.wrapping_add(size))
            }
            (Flaw::OverlappingAtTheEnd, None) if next < end => (end - size..end, end),
            (Flaw::OffByOne, Some(range)) => (range.start + 1..range.end + 1, range.end),
            (_, Some(range)) => (range.clone(), range.end),
            (_, None) => return (Ok(sound), counter),
        };
        (Ok(Reservation::granted(range).with_step(counter.step())), counter.with_next_id(stored))
    }
}

#[async_trait]
impl SegmentStore for Flawed {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        let key = request.key();
        if self.flaw == Flaw::Recreating {
            self.create(key, &NewKey::default()).await?;
        }
        let stale = self.get(key).await?.ok_or_else(|| Error::unknown_key(key))?;
        tokio::task::yield_now().await;
        let mut counters = self.counters.lock().unwrap();
        let counter = counters.get_mut(&self.slot(key)).unwrap();
        let read = if self.flaw == Flaw::NotAtomic { stale } else { counter.clone() };
        let (answer, after) = self.advance(request, read);
        *counter = after;
        answer
    }

    async fn reserve_many(&self, requests: &[Request]) -> BatchResult<Reservation> {
        let mut requests = requests.to_vec();
        let mut answers = Vec::<Result<Reservation>>::new();
        if self.flaw == Flaw::SortingResults {
            requests.sort_by_key(|request| request.key().clone());
        }
        for request in &requests {
            let twin =
                requests.iter().position(|other| other == request).and_then(|at| answers.get(at));
            let answer = match twin.filter(|_| self.flaw == Flaw::SharingARange) {
                Some(answer) => answer.clone(),
                None => self.reserve(request).await,
            };
            answers.push(answer);
        }
        match (self.flaw, answers.iter().find_map(|answer| answer.clone().err())) {
            (Flaw::FailingTogether, Some(error)) => Err(error),
            (Flaw::BlamingNeighbours, Some(error)) => Ok(vec![Err(error); answers.len()]),
            _ => Ok(answers),
        }
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        new.validate()?;
        let mut counters = self.counters.lock().unwrap();
        let before = counters.len();
        counters.entry(self.slot(key)).or_insert_with(|| Counter::starting(key, new));
        Ok(counters.len() > before)
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        Ok(self.counters.lock().unwrap().get(&self.slot(key)).cloned())
    }

    async fn list(&self, _: &PageRequest) -> Result<Page> {
        Ok(Page::new(self.counters.lock().unwrap().values().cloned().collect(), None))
    }

    async fn update(&self, key: &Key, _: &Change) -> Result<Counter> {
        self.get(key).await?.ok_or_else(|| Error::unknown_key(key))
    }

    async fn audit(&self) -> Result<Audit> {
        Ok(Audit::new("flawed"))
    }
}

macro_rules! rejects {
    ($($name:ident: $flaw:ident by $test:path;)*) => {$(
        #[test]
        fn $name() {
            let passes = |flaw| std::panic::catch_unwind(|| {
                let store: Store = Arc::new(Flawed { flaw, counters: Mutex::default() });
                block_on($test(&|| Box::pin(std::future::ready(store.clone()))));
            }).is_ok();
            assert!(passes(Flaw::None), "the test fails for another reason");
            assert!(!passes(Flaw::$flaw), "the flaw went unnoticed");
        }
    )*};
}

rejects! {
    rejects_a_store_that_is_not_atomic: NotAtomic by races::racing_reservations_never_overlap;
    rejects_mixed_up_results: SortingResults by batches::batches_answer_each_key_in_the_order_asked;
    rejects_one_key_failing_the_batch: FailingTogether by batches::one_bad_key_fails_alone_in_a_batch;
    rejects_one_key_failing_the_others: BlamingNeighbours by batches::one_bad_key_fails_alone_in_a_batch;
    rejects_one_range_for_a_repeated_key: SharingARange by batches::a_key_twice_in_a_batch_gets_two_ranges;
    rejects_batches_that_are_not_atomic: NotAtomic by batches::overlapping_batches_never_overlap_or_deadlock;
    rejects_wrapping: Wrapping by contract::reserve_never_wraps;
    rejects_recreating_a_lost_key: Recreating by contract::reserve_never_creates_a_key;
    rejects_off_by_one: OffByOne by contract::reserve_gives_adjacent_ranges_of_the_size_asked;
    rejects_ignoring_case: IgnoringCase by contract::keys_are_compared_byte_for_byte;
    rejects_ignoring_the_floor: IgnoringTheFloor by contract::counter_below_the_floor_is_left_alone;
    rejects_advancing_below_the_floor: AdvancingBelowTheFloor by contract::counter_below_the_floor_is_left_alone;
    rejects_overlap_on_the_last_segment: OverlappingAtTheEnd by races::racing_for_the_last_ids_never_overlaps;
}

#[test]
fn the_ledger_catches_every_overlap_and_nothing_else() {
    for start in 0..30 {
        for end in start + 1..30 {
            let ledger = Ledger::default();
            for range in [5..8, 10..12, 8..10, 20..25] {
                ledger.record(range).unwrap();
            }
            let overlaps = (start..end).any(|id| (5..12).contains(&id) || (20..25).contains(&id));
            assert_eq!(ledger.record(start..end).is_err(), overlaps);
            assert_eq!(ledger.count(), if overlaps { 12 } else { 12 + end.abs_diff(start) });
        }
    }
}
