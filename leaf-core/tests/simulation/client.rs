//! A caller that does random things and holds each answer to the promise.

use std::{collections::HashMap, ops::Range, rc::Rc, time::Duration};

use fastrand::Rng;
use leaf_core::{backend::*, *};
use tokio::time::{Instant, sleep, timeout};

use crate::{DEADLINE, World, store::SETTLING};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Call {
    Next,
    Try,
    Batch(u64),
    Direct(u64),
    LocalNext,
    LocalTry,
}

pub struct Client {
    world: Rc<World>,
    node: u32,
    allocator: Allocator,
    rng: Rng,
    /// Each handle with its last ID.
    locals: HashMap<Key, (Local, i64)>,
}

impl Client {
    pub fn new(world: Rc<World>, node: u32, allocator: Allocator, rng: Rng) -> Self {
        Self { world, node, allocator, rng, locals: HashMap::new() }
    }

    pub async fn run(mut self) {
        loop {
            let (key, ceiling) = self.rng.choice(&self.world.keys).unwrap().clone();
            let count = self.rng.u64(1..60);
            let calls = [
                Call::Next,
                Call::Try,
                Call::Batch(count),
                Call::Direct(count),
                Call::LocalNext,
                Call::LocalTry,
            ];
            let call = self.rng.choice(calls).unwrap();
            let patience = if self.rng.u8(..5) == 0 { self.rng.u64(..60) } else { 1_000_000 };
            let _ = timeout(Duration::from_millis(patience), self.check(&key, ceiling, call)).await;
            let pause = if self.rng.bool() { 0 } else { self.rng.u64(1..1000) };
            sleep(Duration::from_millis(pause)).await;
        }
    }

    /// Says whether the call gave IDs.
    async fn check(&mut self, key: &Key, ceiling: i64, call: Call) -> bool {
        let mut started = Instant::now();
        let sequence =
            match self.allocator.sequence_with(key, Options::default().ceiling(ceiling)).await {
                Ok(sequence) => sequence,
                Err(error) => return self.check_refusal(key, ceiling, 1, started, &error).await,
            };
        started = Instant::now();
        let (world, buffered) = (self.world.clone(), sequence.stats().buffered());
        let highest = world.history.highest(self.node, key);
        let count = if let Call::Batch(count) | Call::Direct(count) = call { count } else { 1 };
        let result = self.perform(&sequence, call).await;
        if buffered >= count && !matches!(call, Call::Direct(_)) {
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
        for range in ranges {
            assert!(world.store.was_granted(self.node, key, &range), "{range:?} was not reserved");
            world.history.record(key, range);
        }
        match call {
            Call::Next | Call::Try | Call::Batch(_) => {
                assert!(first > highest, "{first} came after {highest}");
                world.history.rise(self.node, key, last);
            }
            Call::LocalNext | Call::LocalTry => {
                assert!(first > std::mem::replace(&mut self.locals.get_mut(key).unwrap().1, last));
            }
            Call::Direct(_) => {}
        }
        true
    }

    async fn perform(&mut self, sequence: &Sequence, call: Call) -> Result<Vec<Range<i64>>> {
        let key = sequence.key();
        let (local, _) = self.locals.entry(key.clone()).or_insert_with(|| (sequence.local(), 0));
        let id = match call {
            Call::Batch(count) => return Ok(sequence.next_ids(count).await?.ranges().collect()),
            Call::Direct(count) => return Ok(vec![self.allocator.reserve(key, count).await?]),
            Call::Next => Some(sequence.next_id().await?),
            Call::Try => sequence.try_next_id(),
            Call::LocalNext => Some(local.next_id().await?),
            Call::LocalTry => local.try_next_id(),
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
        self.world.history.refusal();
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
        for (key, ceiling) in self.world.clone().keys.iter() {
            let buffered =
                self.allocator.opened(key).map_or(0, |sequence| sequence.stats().buffered());
            for call in [Call::Batch(buffered + 1), Call::Next, Call::Direct(1)] {
                let served = self.check(key, *ceiling, call).await;
                let counter = self.world.store.memory().get(key).await.unwrap().unwrap();
                assert!(served || counter.with_ceiling(*ceiling).room() <= buffered);
            }
        }
    }

    /// Puts a counter back to just under what this node reserved, then follows the runbook.
    pub async fn survive_a_restore(&mut self) {
        let world = self.world.clone();
        let (key, ceiling) = &world.keys[0];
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
        assert!(self.check(key, *ceiling, Call::Batch(100)).await);
    }
}
