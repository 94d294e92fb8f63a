//! A caller that does random things and holds each answer to the promise.

use std::{collections::HashMap, ops::Range, rc::Rc, time::Duration};

use fastrand::Rng;
use leaf_core::{backend::*, *};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    DEADLINE, SimKey, World,
    history::{Event, Marks},
    store::SETTLING,
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Call {
    Next,
    Try,
    Batch(u64),
    Direct(u64),
    LocalNext,
    LocalTry,
    Discard,
}

pub struct Client {
    world: Rc<World>,
    node: u32,
    allocator: Allocator,
    /// How long ago an ID may have been reserved when it is issued.
    max_age: Duration,
    rng: Rng,
    locals: HashMap<Key, HeldLocal>,
}

struct HeldLocal {
    local: Local,
    last_id: i64,
    /// How often the key had been closed when the handle was made.
    closings: u32,
}

impl Client {
    pub fn new(
        world: Rc<World>,
        node: u32,
        allocator: Allocator,
        max_age: Duration,
        rng: Rng,
    ) -> Self {
        Self { world, node, allocator, max_age, rng, locals: HashMap::new() }
    }

    pub async fn run(mut self) {
        loop {
            let key = self.rng.choice(&self.world.keys).unwrap().clone();
            match self.rng.u8(..40) {
                0 => self.close(&key.name),
                1..4 => self.locals.clear(),
                _ => {}
            }
            let count = self.rng.u64(1..60);
            let calls = [
                Call::Next,
                Call::Try,
                Call::Batch(count),
                Call::Direct(count),
                Call::LocalNext,
                Call::LocalTry,
            ];
            let call = if self.rng.u8(..40) == 0 {
                Call::Discard
            } else {
                self.rng.choice(calls).unwrap()
            };
            let patience = if self.rng.u8(..5) == 0 { self.rng.u64(..60) } else { 1_000_000 };
            let _ = timeout(Duration::from_millis(patience), self.check(&key, call)).await;
            let pause = if self.rng.bool() { 0 } else { self.rng.u64(1..1000) };
            sleep(Duration::from_millis(pause)).await;
        }
    }

    fn close(&self, key: &Key) {
        if self.allocator.close(key) {
            let history = &self.world.history;
            history.note(Event::Close);
            let mut marks = history.marks(self.node, key);
            *marks = Marks { closings: marks.closings + 1, ..Marks::default() };
        }
    }

    /// Says whether the call gave IDs.
    async fn check(&mut self, SimKey { name: key, new, ceiling }: &SimKey, call: Call) -> bool {
        let (world, ceiling, mut started) = (self.world.clone(), *ceiling, Instant::now());
        let (node, history) = (self.node, &world.history);
        let before = *history.marks(node, key);
        if before.highest > 0 && self.allocator.opened(key).is_none() {
            history.note(Event::IdleClose);
        }
        let options = Options::default().ceiling(ceiling);
        let sequence = match self.allocator.sequence_or_create_with(key, new.clone(), options).await
        {
            Ok(sequence) => sequence,
            Err(error) => {
                // Reading, creating and reserving each have a deadline, and the last one ran out.
                assert!(started.elapsed() <= 3 * DEADLINE);
                let last_started = started.max(Instant::now() - DEADLINE);
                return self.check_refusal(key, ceiling, 1, last_started, &error).await;
            }
        };
        let marks = *history.marks(node, key);
        if marks.closings != before.closings {
            return false;
        }
        if call == Call::Discard {
            let counter = world.store.memory().get(key).await.unwrap().unwrap();
            sequence.discard();
            history.marks(node, key).discarded_below = counter.next_id();
            history.note(Event::Discard);
            return false;
        }
        let is_local = matches!(call, Call::LocalNext | Call::LocalTry);
        let hold = || HeldLocal { local: sequence.local(), last_id: 0, closings: marks.closings };
        let is_detached = is_local
            && self.locals.entry(key.clone()).or_insert_with(hold).closings != marks.closings;

        started = Instant::now();
        let buffered = sequence.stats().buffered();
        let count = if let Call::Batch(count) | Call::Direct(count) = call { count } else { 1 };
        let result = self.perform(&sequence, call).await;
        if buffered >= count && !matches!(call, Call::Direct(_)) && !is_detached {
            assert!(result.as_ref().is_ok_and(|ranges| !ranges.is_empty()), "{call:?}: {result:?}");
            assert_eq!(started.elapsed(), Duration::ZERO, "{call:?} waited with IDs buffered");
        }
        let ranges = match result {
            Ok(ranges) if ranges.is_empty() => return false,
            Ok(ranges) => ranges,
            Err(error) => return self.check_refusal(key, ceiling, count, started, &error).await,
        };
        assert_eq!(ranges.iter().map(|range| range.end.abs_diff(range.start)).sum::<u64>(), count);
        assert!(ranges.is_sorted_by_key(|range| range.start));
        let (first, last) = (ranges[0].start, ranges[ranges.len() - 1].end - 1);
        assert!(first >= 1 && last <= ceiling, "{ranges:?} is out of bounds");
        assert!(is_detached || first >= marks.discarded_below, "{first} had been discarded");
        for range in ranges {
            let was_granted = world.store.was_granted(node, key, &range, self.max_age);
            assert!(was_granted, "{range:?} was not reserved in the last {:?}", self.max_age);
            history.record(key, range);
        }
        if is_local {
            assert!(
                first > std::mem::replace(&mut self.locals.get_mut(key).unwrap().last_id, last)
            );
        } else if !matches!(call, Call::Direct(_)) {
            assert!(first > marks.highest, "{first} came after {}", marks.highest);
            let mut now = history.marks(node, key);
            if now.closings == marks.closings {
                now.highest = now.highest.max(last);
            }
        }
        true
    }

    async fn perform(&mut self, sequence: &Sequence, call: Call) -> Result<Vec<Range<i64>>> {
        let key = sequence.key();
        let held = self.locals.get_mut(key);
        let id = match call {
            Call::Batch(count) => return Ok(sequence.next_ids(count).await?.ranges().collect()),
            Call::Direct(count) => return Ok(vec![self.allocator.reserve(key, count).await?]),
            Call::Next => Some(sequence.next_id().await?),
            Call::Try => sequence.try_next_id(),
            Call::LocalNext => Some(held.unwrap().local.next_id().await?),
            Call::LocalTry => held.unwrap().local.try_next_id(),
            Call::Discard => None,
        };
        Ok(id.map(|id| id..id + 1).into_iter().collect())
    }

    async fn check_refusal(
        &self,
        key: &Key,
        ceiling: i64,
        count: u64,
        started: Instant,
        error: &Error,
    ) -> bool {
        self.world.history.note(Event::Refusal);
        match error.kind() {
            ErrorKind::TimedOut => {
                assert_eq!(started.elapsed(), DEADLINE);
                assert!(!self.world.store.was_calm_from(started), "the store was fine: {error}");
            }
            ErrorKind::Exhausted => {
                let counter = self.world.store.memory().get(key).await.unwrap().unwrap();
                assert!(counter.with_ceiling(ceiling).room() < count, "there is room: {error}");
            }
            _ => panic!("{error:?}"),
        }
        false
    }

    /// Every key with room gives IDs, past whatever was buffered.
    pub async fn expect_progress(&mut self) {
        for sim_key @ SimKey { name: key, ceiling, .. } in self.world.clone().keys.iter() {
            let buffered =
                self.allocator.opened(key).map_or(0, |sequence| sequence.stats().buffered());
            for call in [Call::Batch(buffered + 1), Call::Next, Call::Direct(1)] {
                let served = self.check(sim_key, call).await;
                let counter = self.world.store.memory().get(key).await.unwrap().unwrap();
                assert!(served || counter.with_ceiling(*ceiling).room() <= buffered);
            }
        }
    }

    /// Puts a counter back to just under what this node reserved, then follows the runbook.
    pub async fn survive_a_restore(&mut self) {
        let world = self.world.clone();
        let key = &world.keys[0].name;
        let Some(sequence) = self.allocator.opened(key) else { return };
        let (data, stats) = (world.store.memory(), sequence.stats());
        if stats.room() < 1_000_000 {
            return;
        }
        let restored = async || {
            let (backup, new) = (MemoryStore::new(), NewKey::default());
            backup.create(key, &new.with_first_id(stats.highest_reserved())).await.unwrap();
            world.store.restore(backup);
        };
        restored().await;
        let refused = sequence.next_ids(stats.buffered() + 1).await.unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::CounterMovedBack);
        sleep(SETTLING).await;
        assert_eq!(sequence.try_next_id(), None);
        assert_eq!(sequence.next_id().await.unwrap_err().kind(), ErrorKind::CounterMovedBack);
        restored().await;
        assert_eq!(sequence.resume().await.unwrap_err().kind(), ErrorKind::CounterMovedBack);
        world.store.restore(data);
        sequence.resume().await.unwrap();
        assert!(self.check(&world.keys[0], Call::Batch(100)).await);
    }
}
