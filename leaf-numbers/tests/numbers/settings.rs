//! Where a series starts, and which settings are the same.

use std::time::Duration;

use leaf_core::{ErrorKind::*, backend::*, *};
use leaf_numbers::{Restart::*, *};
use leaf_testkit::assert_fails;

use crate::{Clock, at, builder};

#[tokio::test(start_paused = true)]
async fn a_series_does_not_start_at_1_beside_a_counter_that_is_meant_for_it() {
    let allocator = Allocator::new(MemoryStore::new());
    allocator
        .queue()
        .create(&Key::new("orders").unwrap(), &NewKey::default().with_first_id(3047))
        .await
        .unwrap();
    let clock = Clock::new("2026-12-25T12:00:00Z");
    let series = clock.series("INV{date:%y}-{n:4}", Year, "UTC");
    assert_fails(Numbers::open_or_create(&allocator, &series).await, InvalidInput, "--start 3047");
    assert_fails(Numbers::start_at(&allocator, &series, None, 10_000).await, InvalidInput, "9999");

    for start in [3000, 3047, 5] {
        Numbers::start_at(&allocator, &series, None, start).await.unwrap();
    }
    let numbers = Numbers::open_or_create(&allocator, &series).await.unwrap();
    assert_eq!(numbers.next().await.unwrap(), "INV26-3047");
    clock.set("2027-01-01T12:00:00Z");
    assert_eq!(numbers.next().await.unwrap(), "INV27-0001");
}

#[tokio::test(start_paused = true)]
async fn the_allocators_floor_is_not_for_a_series() {
    let allocator = Allocator::builder(MemoryStore::new()).floor(1_000_000).build().unwrap();
    let numbers = Numbers::open_or_create(&allocator, &builder("T-{n:4}").build().unwrap()).await;
    assert_eq!(numbers.unwrap().next().await.unwrap(), "T-0001");
}

/// A layout that stores nothing but the counter.
struct Bare(MemoryStore);

#[async_trait]
impl SegmentStore for Bare {
    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        self.0.create(key, &NewKey::default().with_first_id(new.first_id())).await
    }
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        self.0.reserve(request).await
    }
    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        self.0.get(key).await
    }
    async fn list(&self, request: &PageRequest) -> Result<Page> {
        self.0.list(request).await
    }
    async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        self.0.update(key, change).await
    }
    async fn audit(&self) -> Result<Audit> {
        self.0.audit().await
    }
}

#[tokio::test(start_paused = true)]
async fn two_spellings_are_one_series_and_the_store_knows_its_width() {
    let daily =
        |pattern: &str, zone: &str| builder(pattern).restart(Day).time_zone(zone).build().unwrap();
    let described = Allocator::new(MemoryStore::new());
    for allocator in [&described, &Allocator::new(Bare(MemoryStore::new()))] {
        let open = async |series: Series| Numbers::open_or_create(allocator, &series).await;
        open(daily("{date:%F}/{opaque : 8 : base10 }", "Asia/Kolkata")).await.unwrap();
        open(daily("{date:%Y-%m-%d/}{opaque:08}", "asia/kolkata")).await.unwrap();
        for (pattern, zone) in
            [("{date:%F}/{opaque:9}", "Asia/Kolkata"), ("{date:%F}/{opaque:8}", "UTC")]
        {
            assert_fails(open(daily(pattern, zone)).await, InvalidInput, "could repeat");
        }
        let width = async |name: &str| {
            let series = SeriesWidth::of_key(allocator.queue(), &Key::new(name).unwrap()).await;
            series.unwrap().and_then(|series| series.ceiling())
        };
        assert_eq!(
            [width("orders/a@2026-12-25").await, width("orders").await],
            [Some(99_999_999), None]
        );

        let wider = daily("{date:%F}/{opaque:9}", "Asia/Kolkata");
        let refusal = open(wider.clone()).await.unwrap_err().to_string();
        let approval = Key::new(refusal.rsplit('"').nth(1).unwrap()).unwrap();
        allocator.queue().create(&approval, &NewKey::default()).await.unwrap();
        open(wider).await.unwrap();
        assert_eq!(width("orders@2026-12-25").await, Some(999_999_999));
    }
    Numbers::open(&described, &daily("{date:%F}/{opaque:8}", "Asia/Calcutta")).await.unwrap();
}

#[test]
fn a_number_parses_after_a_widening_and_after_a_spreadsheet() {
    let time = at("2026-12-25T12:00:00Z");
    for (old, new) in [
        ("T-{n:4}{check}", "T-{n:6}{check}"),
        ("T-{opaque:6}", "T-{opaque:9}"),
        ("T-{n:3:base32}", "T-{n:4:base32}"),
    ] {
        let text = builder(old).build().unwrap().format(time, 42).unwrap();
        let parsed = builder(new).build().unwrap().parse(&text).unwrap();
        assert_eq!((parsed.counter(), parsed.text()), (42, &*text));
    }
    for pattern in ["{opaque:10}{check}", "{opaque:8}", "{n:6}"] {
        let series = builder(pattern).build().unwrap();
        let texts = (1..).map(|counter| (counter, series.format(time, counter).unwrap()));
        for (counter, text) in texts.filter(|(_, text)| text.starts_with('0')).take(50) {
            let parsed = series.parse(text.trim_start_matches('0')).unwrap();
            assert_eq!((parsed.counter(), parsed.text()), (counter, &*text));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn headroom_ends_with_the_period_until_the_next_is_reserved_a_whole_headroom_ahead() {
    let clock = Clock::new("2026-12-25T21:00:00Z");
    let ticking = clock.clone();
    let series = builder("{date:%F}-{n:9}").restart(Day).clock(move || *ticking.0.lock().unwrap());
    let policy = Policy::adaptive().step(1_000_000).headroom(Duration::from_secs(3600));
    let allocator = Allocator::new(MemoryStore::new());
    let numbers =
        Numbers::open_or_create(&allocator, &series.policy(policy).build().unwrap()).await.unwrap();
    let look_at = async |time: &str| {
        clock.set(time);
        numbers.next().await.unwrap();
        tokio::time::sleep(Duration::from_secs(3)).await;
        let stats = allocator.stats();
        (stats.len(), stats[0].headroom().unwrap().as_secs() / 60)
    };
    assert_eq!(look_at("2026-12-25T21:00:00Z").await, (1, 179));
    assert_eq!(look_at("2026-12-25T22:50:00Z").await, (1, 69));
    let (open, minutes) = look_at("2026-12-25T22:59:00Z").await;
    assert!(open == 2 && minutes > 1000, "{open} open, with {minutes} minutes");
}
