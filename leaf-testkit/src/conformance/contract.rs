//! What each method must do for a single client.

use leaf_core::{
    Allocator, ErrorKind, Key, MAX_ID, NewKey,
    backend::{Change, Request, Reservation, Safety, SegmentStore},
};

use super::{Connect, Store, next_free};
use crate::{draw, fresh_key, fresh_name, list_all, new_counter, take};

async fn reserve(store: &Store, key: &Key, size: u64, ceiling: i64) -> Reservation {
    store.reserve(&Request::new(key.clone(), size).with_ceiling(ceiling)).await.expect("reserve")
}

pub async fn create_is_idempotent(connect: Connect<'_>) {
    let store = connect().await;
    let key = new_counter(&store, 50, 7).await;
    let before = store.get(&key).await.unwrap().expect("the key exists");
    assert_eq!((before.key(), before.next_id()), (&key, 50));
    for first_id in [1, 900] {
        let other = NewKey::default().with_first_id(first_id).with_description("other");
        assert!(!store.create(&key, &other).await.unwrap(), "the key was created twice");
        assert_eq!(store.get(&key).await.unwrap().as_ref(), Some(&before));
    }
}

pub async fn create_refuses_bad_values(connect: Connect<'_>) {
    let store = connect().await;
    let key = fresh_key();
    let new = NewKey::default;
    let long = "x".repeat(257);
    for bad in [new().with_first_id(0), new().with_step(0), new().with_description(long)] {
        assert_eq!(store.create(&key, &bad).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    assert_eq!(store.get(&key).await.unwrap(), None);
}

pub async fn reserve_gives_adjacent_ranges_of_the_size_asked(connect: Connect<'_>) {
    let store = connect().await;
    let other = connect().await;
    let key = new_counter(&store, 1, 1000).await;
    assert_eq!(take(&store, &key, 1).await, 1..2);
    assert_eq!(take(&other, &key, 10).await, 2..12);
    assert_eq!(take(&store, &key, 5_000_000_000).await, 12..5_000_000_012);
    assert_eq!(next_free(&other, &key).await, 5_000_000_012);
}

pub async fn reserve_never_creates_a_key(connect: Connect<'_>) {
    let store = connect().await;
    let key = fresh_key();
    let reserved = store.reserve(&Request::new(key.clone(), 10)).await;
    assert_eq!(reserved.unwrap_err().kind(), ErrorKind::UnknownKey);
    let updated = store.update(&key, &Change::default().with_next_id(10)).await;
    assert_eq!(updated.unwrap_err().kind(), ErrorKind::UnknownKey);
    assert_eq!(store.get(&key).await.unwrap(), None);
}

pub async fn reserve_is_all_or_nothing_at_the_ceiling(connect: Connect<'_>) {
    let store = connect().await;
    let key = new_counter(&store, 96, 1000).await;
    for size in [6, 1000] {
        assert_eq!(reserve(&store, &key, size, 100).await, Reservation::short(5));
    }
    assert_eq!(reserve(&store, &key, 1, 10).await, Reservation::short(0));
    assert_eq!(reserve(&store, &key, 5, 100).await.range(), Some(96..101));
    assert_eq!(reserve(&store, &key, 1, 100).await, Reservation::short(0));
    assert_eq!(next_free(&store, &key).await, 101);
}

pub async fn counter_below_the_floor_is_left_alone(connect: Connect<'_>) {
    const ODD: i64 = 9_007_199_254_740_993;
    let store = connect().await;
    let large = new_counter(&store, ODD, 1).await;
    let small = new_counter(&store, 99, 1).await;
    let request = |key: &Key, floor: i64| Request::new(key.clone(), 10).with_floor(floor);

    let error = store.reserve(&request(&large, ODD + 1)).await.expect_err("the floor is ignored");
    assert_eq!(error.ids_at_risk(), Some(ODD..ODD + 1), "{error:?}");

    let answers = store.reserve_many(&[request(&small, 100), request(&large, ODD)]).await.unwrap();
    let error = answers[0].clone().expect_err("the floor is ignored in a batch");
    assert_eq!(error.ids_at_risk(), Some(99..100));
    assert_eq!(answers[1].clone().unwrap().range(), Some(ODD..ODD + 10), "a refusal advanced it");
    assert_eq!(next_free(&store, &small).await, 99, "a refusal in a batch advanced it");
}

pub async fn counter_at_or_above_the_floor_is_advanced(connect: Connect<'_>) {
    let store = connect().await;
    let key = new_counter(&store, 100, 1).await;
    for (floor, start) in [(100, 100), (9, 110)] {
        let answer = store.reserve(&Request::new(key.clone(), 10).with_floor(floor)).await;
        assert_eq!(answer.unwrap().range(), Some(start..start + 10));
    }
}

pub async fn reserve_never_wraps(connect: Connect<'_>) {
    let store = connect().await;
    let key = new_counter(&store, MAX_ID - 4, 1000).await;
    for size in [6, 1000, u64::MAX] {
        assert_eq!(reserve(&store, &key, size, MAX_ID).await, Reservation::short(5));
    }
    assert_eq!(take(&store, &key, 5).await, MAX_ID - 4..i64::MAX);
    assert_eq!(reserve(&store, &key, 1, MAX_ID).await, Reservation::short(0));
    assert_eq!(next_free(&store, &key).await, i64::MAX);
}

pub async fn large_ids_keep_their_digits(connect: Connect<'_>) {
    const ODD: i64 = 9_007_199_254_740_993;
    let store = connect().await;
    let key = new_counter(&store, ODD, 1).await;
    assert_eq!(reserve(&store, &key, 1, ODD - 1).await, Reservation::short(0));
    assert_eq!(reserve(&store, &key, 2, ODD + 1).await.range(), Some(ODD..ODD + 2));
    let raised = store.update(&key, &Change::default().with_next_id(ODD + 4)).await.unwrap();
    assert_eq!(raised.next_id(), ODD + 4);
}

/// Gives each name a counter of its own, and checks that none is another's.
async fn assert_distinct_keys(store: &Store, names: impl IntoIterator<Item = String>) {
    let keys: Vec<(i64, Key)> =
        (1..).zip(names.into_iter().map(|n| Key::new(n).unwrap())).collect();
    for (first_id, key) in &keys {
        assert_eq!(store.get(key).await.unwrap(), None, "{key:?} matched another key");
        let new = NewKey::default().with_first_id(first_id * 100).with_description(key.as_str());
        assert!(store.create(key, &new).await.unwrap(), "{key:?} matched another key");
    }
    let listed = list_all(store, 1000).await;
    for (first_id, key) in &keys {
        assert_eq!(take(store, key, 1).await.start, first_id * 100);
        let counter = listed.iter().find(|counter| counter.key() == key).expect("it is listed");
        assert!(counter.description().is_none_or(|text| text == key.as_str()));
    }
}

pub async fn keys_are_compared_byte_for_byte(connect: Connect<'_>) {
    let stem = fresh_name();
    let ends = ["order", "ORDER", "cafe", "caf\u{e9}", "cafe\u{301}", "a b", "a  b", "😀", "😁"];
    let long = ["a", "b"].map(|last| format!("{stem:x<127}{last}"));
    let names = ends.map(|end| format!("{stem}{end}"));
    assert_distinct_keys(&connect().await, names.into_iter().chain(long)).await;
}

pub async fn keys_stay_text(connect: Connect<'_>) {
    let stem = fresh_name();
    let texts = [
        "'; DROP TABLE x; --",
        "\\",
        "\\'",
        "\"`",
        "%_",
        "*[a]",
        "?1",
        "$set.a",
        "{a}",
        "/",
        "订单",
    ];
    let names = texts.iter().flat_map(|text| [format!("{stem}{text}"), format!("{text}{stem}")]);
    assert_distinct_keys(&connect().await, names).await;
}

pub async fn update_raises_and_never_lowers(connect: Connect<'_>) {
    let store = connect().await;
    let key = new_counter(&store, 100, 10).await;
    for (to, expected) in [(99, 100), (100, 100), (1000, 1000), (5, 1000)] {
        let counter = store.update(&key, &Change::default().with_next_id(to)).await.unwrap();
        assert_eq!(counter.next_id(), expected);
    }
    assert_eq!(store.update(&key, &Change::default()).await.unwrap().next_id(), 1000);
    for bad in [Change::default().with_next_id(-1), Change::default().with_step(0)] {
        assert_eq!(store.update(&key, &bad).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    assert_eq!(take(&store, &key, 1).await, 1000..1001);
}

pub async fn stored_step_is_reported(connect: Connect<'_>) {
    let store = connect().await;
    let key = new_counter(&store, 1, 25).await;
    let stored = store.get(&key).await.unwrap().expect("the key exists").step();
    assert_eq!(reserve(&store, &key, 3, MAX_ID).await.step(), stored);
    let changed = store.update(&key, &Change::default().with_step(40)).await;
    if stored.is_some() {
        assert_eq!((stored, changed.unwrap().step()), (Some(25), Some(40)));
        assert_eq!(
            reserve(&store, &key, 3, MAX_ID).await,
            Reservation::granted(4..7).with_step(Some(40))
        );
    } else {
        assert_eq!(changed.unwrap_err().kind(), ErrorKind::InvalidInput, "a step was dropped");
    }
}

pub async fn list_pages_through_every_key(connect: Connect<'_>) {
    let store = connect().await;
    let mut keys: Vec<(i64, Key)> = Vec::new();
    for first_id in 1..=25 {
        keys.push((first_id, new_counter(&store, first_id, 1).await));
    }
    let listed = list_all(&store, 10).await;
    for (first_id, key) in keys {
        let found = listed.iter().filter(|counter| counter.key() == &key);
        assert_eq!(found.map(|counter| counter.next_id()).collect::<Vec<_>>(), [first_id]);
    }
}

pub async fn audit_has_findings_and_remedies(connect: Connect<'_>) {
    let audit = connect().await.audit().await.unwrap();
    assert!(!audit.server().is_empty() && !audit.findings().is_empty(), "{audit:?}");
    for finding in audit.findings().iter().filter(|finding| finding.safety() != Safety::Safe) {
        assert!(finding.remedy().is_some_and(|remedy| !remedy.is_empty()), "{finding:?}");
    }
}

pub async fn last_ids_are_issued_then_exhausted(connect: Connect<'_>) {
    for ceiling in [i32::MAX.into(), MAX_ID] {
        let key = new_counter(&connect().await, ceiling - 4, 1000).await;
        let start = async || Allocator::builder(connect().await).ceiling(ceiling).build().unwrap();
        let sequence = start().await.sequence(&key).await.unwrap();
        assert_eq!(draw(sequence.clone(), 5).await, Vec::from_iter(ceiling - 4..=ceiling));
        assert_eq!(sequence.next_id().await.unwrap_err().kind(), ErrorKind::Exhausted);
        assert_eq!(start().await.sequence(&key).await.unwrap_err().kind(), ErrorKind::Exhausted);
    }
}

pub async fn counter_never_falls_when_an_allocator_leaves(connect: Connect<'_>) {
    let store = connect().await;
    let key = new_counter(&store, 1, 1000).await;
    let open = async || Allocator::new(connect().await).sequence(&key).await.unwrap();
    let first = open().await;
    let second = open().await;
    assert_eq!((first.try_next_id(), second.try_next_id()), (Some(1), Some(1001)));
    drop(first);
    assert_eq!(open().await.try_next_id(), Some(2001));
    assert_eq!(next_free(&store, &key).await, 3001);
}
