//! Generators on paused time, with clocks that the tests drive.

mod simulation;

use std::{
    collections::HashSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use leaf_core::{ErrorKind::*, backend::*, *};
use leaf_snowflake::{Layout, Setup, Snowflake};
use leaf_testkit::assert_fails;
use tokio::time::{Instant, sleep};

const YEAR_MS: i64 = 365 * 86_400_000;

/// Its reading at some instant, in milliseconds since 1970, and whether it has run since.
#[derive(Clone)]
struct Clock(Arc<Mutex<(i64, Instant, bool)>>);

impl Clock {
    fn at(millis: i64) -> Self {
        Self(Arc::new(Mutex::new((millis, Instant::now(), true))))
    }

    fn right() -> Self {
        Self::at(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64)
    }

    fn read(&self) -> i64 {
        let (millis, since, is_running) = *self.0.lock().unwrap();
        millis + if is_running { since.elapsed().as_millis() as i64 } else { 0 }
    }

    fn set(&self, millis: i64, is_running: bool) {
        *self.0.lock().unwrap() = (millis, Instant::now(), is_running);
    }

    fn driving(&self, setup: Setup) -> Setup {
        let clock = self.clone();
        setup.clock(move || SystemTime::UNIX_EPOCH + Duration::from_millis(clock.read() as u64))
    }
}

/// A store whose reservations take time, and can fail before or after they take effect.
#[derive(Clone, Default)]
struct Shaky {
    memory: MemoryStore,
    is_away: Arc<AtomicBool>,
    has_lost_its_keys: Arc<AtomicBool>,
}

impl Shaky {
    async fn one(&self, request: &Request) -> Result<Reservation> {
        sleep(Duration::from_millis(fastrand::u64(..20))).await;
        if self.has_lost_its_keys.load(Relaxed) {
            return Err(Error::unknown_key(request.key()));
        }
        if !self.is_away.load(Relaxed) {
            return self.memory.reserve(request).await;
        }
        if fastrand::u8(..20) == 0 {
            self.memory.reserve(request).await?;
        }
        Err(Error::new(Unavailable, "simulated"))
    }

    async fn many(&self, requests: &[Request]) -> BatchResult<Reservation> {
        Ok(futures_util::future::join_all(requests.iter().map(|request| self.one(request))).await)
    }
}

forward_segment_store!([] Shaky, |self| self.memory, reserve: one, reserve_many: many);

async fn open(store: &Shaky, setup: &Setup) -> Result<Snowflake> {
    Snowflake::open_or_create(&Allocator::new(store.clone()), setup).await
}

#[tokio::test(start_paused = true)]
async fn ids_decode_by_meituans_arithmetic_and_keep_to_their_workers() {
    let store = Shaky::default();
    let clock = Clock::at(0);
    clock.set(1_588_421_624_602, false);
    let id = open(&store, &clock.driving(Setup::new("a").workers(619..=619)))
        .await
        .unwrap()
        .next_id()
        .await
        .unwrap();
    assert_eq!(id >> 12, 1_256_557_484_213_448_722 >> 12);
    assert_eq!(((id >> 22) + 1_288_834_974_657, id >> 12 & 1023), (1_588_421_624_602, 619));

    let clock = Clock::right();
    let setup = clock.driving(Setup::new("b").workers(600..=603));
    let mut held = Vec::new();
    for _ in 0..4 {
        held.push(open(&store, &setup).await.unwrap());
    }
    let mut workers: Vec<i64> =
        held.iter().map(|held| held.try_next_id().unwrap() >> 12 & 1023).collect();
    workers.sort_unstable();
    assert_eq!(workers, [600, 601, 602, 603]);
    assert_fails(open(&store, &setup).await, TimedOut, "none of the 4 workers");
}

#[tokio::test(start_paused = true)]
async fn a_slow_trickle_is_spread_over_shards() {
    let generator =
        open(&Shaky::default(), &Clock::right().driving(Setup::new("a"))).await.unwrap();
    let mut shards = HashSet::new();
    for _ in 0..1000 {
        sleep(Duration::from_millis(5)).await;
        shards.insert(generator.next_id().await.unwrap() % 16);
    }
    assert_eq!(shards.len(), 16);
}

#[tokio::test(start_paused = true)]
async fn what_cannot_work_is_named() {
    let store = Shaky::default();
    for (workers, sequence) in [(0, 12), (17, 5), (10, 0), (10, 18), (2, 2), (10, u32::MAX)] {
        assert_fails(Layout::new(0, workers, sequence), InvalidInput, "cannot work");
    }
    assert_fails(
        Snowflake::open(&Allocator::new(store.clone()), &Setup::new("a")).await,
        UnknownKey,
        "create it",
    );
    open(&store, &Setup::new("a")).await.unwrap();
    let with =
        |name, epoch, workers| Setup::new(name).layout(Layout::new(epoch, workers, 12).unwrap());
    assert_fails(open(&store, &with("a", 0, 5)).await, InvalidInput, "the epoch 1288834974657");
    assert_fails(open(&store, &with("b", 1 << 42, 10)).await, InvalidInput, "before the epoch");
    assert_fails(open(&store, &with("b", 0, 15)).await, Exhausted, "run out");
    assert_fails(
        Allocator::new(store.clone()).sequence("a~snowflake").await,
        InvalidInput,
        "Snowflake",
    );

    let clock = Clock::at(1_288_834_974_657 + (1 << 41) - 5000);
    let late = open(&store, &clock.driving(Setup::new("late"))).await.unwrap();
    assert!(late.next_id().await.unwrap() > 0);
    sleep(Duration::from_secs(5)).await;
    assert_fails(late.next_id().await, Exhausted, "run out");
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_is_a_year_ahead_harms_no_other() {
    let (store, right) = (Shaky::default(), Clock::right());
    let ahead = Clock::at(right.read() + YEAR_MS);
    let setup = |clock: &Clock| clock.driving(Setup::new("a").workers(0..=3));
    let steady = open(&store, &setup(&right)).await.unwrap();
    for _ in 0..100 {
        open(&store, &setup(&ahead)).await.unwrap().next_id().await.unwrap();
        sleep(Duration::from_secs(11)).await;
        let newcomer = open(&store, &setup(&right)).await.unwrap();
        for generator in [&steady, &newcomer] {
            let stamp = generator.layout().parse(generator.try_next_id().unwrap()).unwrap();
            assert_eq!(stamp.unix_millis(), right.read());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_old_process_rides_out_five_minutes_at_any_point_of_its_lease() {
    for minutes in 11..20 {
        let store = Shaky::default();
        let generator = open(&store, &Clock::right().driving(Setup::new("a"))).await.unwrap();
        sleep(Duration::from_mins(minutes)).await;
        store.is_away.store(true, Relaxed);
        for _ in 0..300 {
            sleep(Duration::from_secs(1)).await;
            assert!(generator.try_next_id().is_some());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_process_whose_worker_is_lost_takes_no_other_before_a_recovery() {
    let store = Shaky::default();
    let setup = Clock::right().driving(Setup::new("a").workers(7..=7));
    let generator = open(&store, &setup).await.unwrap();
    assert_eq!(generator.worker(), Some(7));
    store.has_lost_its_keys.store(true, Relaxed);
    sleep(generator.headroom()).await;
    assert_fails(generator.next_id().await, CounterMovedBack, "lost the counter of worker 7");
}

/// The backup lacks even the generator, so only the recovery's own record can keep the two apart.
#[tokio::test(start_paused = true)]
async fn after_a_recovery_no_lost_lease_is_given_again() {
    let clock = Clock::right();
    let setup = clock.driving(Setup::new("a").workers(0..=0));
    let before = open(&Shaky::default(), &setup).await.unwrap();
    let held_until = clock.read() + before.headroom().as_millis() as i64;
    for recovery in [Recovery::by_margin(), Recovery::from_logs([])] {
        let restored = Shaky::default();
        recovery.force(true).run(&StoreQueue::new(restored.clone())).await.unwrap();
        let after = open(&restored, &setup).await.unwrap();
        for _ in 0..10_000 {
            let stamp = after.layout().parse(after.next_id().await.unwrap()).unwrap();
            assert!(stamp.unix_millis() > held_until + 600_000);
        }
    }
}

/// On real time, since a recovery reads the system's clock.
#[tokio::test]
async fn a_second_recovery_starts_beyond_the_leases_that_followed_the_first() {
    let setup = Setup::new("a").workers(0..=0);
    let mut held_until = 0;
    for _ in 0..2 {
        let restored = Shaky::default();
        drop(open(&restored, &setup.clone().workers(1..=1)).await.unwrap());
        Recovery::by_margin().force(true).run(&StoreQueue::new(restored.clone())).await.unwrap();
        let generator = open(&restored, &setup).await.unwrap();
        let stamp = generator.layout().parse(generator.next_id().await.unwrap()).unwrap();
        assert!(stamp.unix_millis() >= held_until);
        let worker = SnowflakeKey::Worker(0).of_generator("a").unwrap();
        held_until = restored.get(&worker).await.unwrap().unwrap().next_id();
    }
}
