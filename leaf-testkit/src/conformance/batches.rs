//! What the batch methods must do.

use futures_util::future::join_all;
use leaf_core::{
    Allocator, ErrorKind, Key, MAX_ID, NewKey, Result,
    backend::{Request, Reservation},
};

use super::{Connect, Store, next_free};
use crate::{Ledger, eventually, fresh_key, fresh_name, new_counter};

/// In no order, and each with a first ID of its own.
fn new_keys(count: i64) -> Vec<(Key, NewKey)> {
    (1..=count)
        .map(|n| (fresh_key(), NewKey::default().with_first_id(n * 1000).with_step(n)))
        .collect()
}

fn names(keys: &[(Key, NewKey)]) -> Vec<Key> {
    keys.iter().map(|(key, _)| key.clone()).collect()
}

#[track_caller]
fn all<T>(batch: Result<Vec<Result<T>>>, count: usize) -> Vec<T> {
    let results = batch.expect("the batch");
    assert_eq!(results.len(), count, "there must be one result for each key");
    results.into_iter().map(|result| result.expect("a key of the batch")).collect()
}

/// Asks again for the keys that were busy, as an allocator does.
async fn reserve_all(store: &Store, requests: &[Request]) -> Vec<Result<Reservation>> {
    let mut answers = store.reserve_many(requests).await.expect("one key failed the whole batch");
    assert_eq!(answers.len(), requests.len(), "there must be one result for each key");
    eventually("no key is busy", async || {
        let is_busy = |index: &usize| answers[*index].as_ref().is_err_and(|error| error.is_busy());
        let busy: Vec<usize> = (0..requests.len()).filter(is_busy).collect();
        let again: Vec<_> = busy.iter().map(|index| requests[*index].clone()).collect();
        for (index, answer) in
            busy.iter().zip(store.reserve_many(&again).await.expect("reserve_many"))
        {
            answers[*index] = answer;
        }
        busy.is_empty().then_some(())
    })
    .await;
    answers
}

/// Creates the keys, reserves a different size from each, and reads them back.
async fn assert_each_key_gets_its_own(store: &Store, keys: &[(Key, NewKey)]) {
    let names = names(keys);
    let count = keys.len();
    assert_eq!(all(store.get_many(&names).await, count), vec![None; count]);
    let old: Vec<_> = keys.iter().step_by(3).cloned().collect();
    assert_eq!(all(store.create_many(&old).await, old.len()), vec![true; old.len()]);
    let created = all(store.create_many(keys).await, count);
    assert_eq!(created, (0..count).map(|index| index % 3 != 0).collect::<Vec<_>>());

    let requests: Vec<_> =
        names.iter().zip(1..).map(|(key, size)| Request::new(key.clone(), size)).collect();
    let answers = all(Ok(reserve_all(store, &requests).await), count);
    let counters = all(store.get_many(&names).await, count);
    for (((size, (key, new)), answer), counter) in (1..).zip(keys).zip(answers).zip(counters) {
        let counter = counter.expect("the key exists");
        let end = new.first_id() + size;
        assert_eq!(answer.range(), Some(new.first_id()..end), "{key:?}");
        assert_eq!((counter.key(), counter.next_id(), counter.step()), (key, end, answer.step()));
        assert!(counter.step().is_none_or(|step| step == new.step()));
        assert!(counter.description().is_none_or(|text| Some(text) == new.description()));
    }
}

pub async fn batches_answer_each_key_in_the_order_asked(connect: Connect<'_>) {
    let store = connect().await;
    // Longer than the store's own batches, and then empty.
    let count = store.limits().max_batch_keys() as i64 + 20;
    assert_each_key_gets_its_own(&store, &new_keys(count)).await;
    assert_each_key_gets_its_own(&store, &[]).await;
}

pub async fn keys_stay_apart_and_stay_text_in_a_batch(connect: Connect<'_>) {
    const ODD: i64 = 9_007_199_254_740_993;
    let texts = [
        "order",
        "ORDER",
        "cafe",
        "caf\u{e9}",
        "'); --",
        "\\",
        "\\'",
        "\"`",
        "?1",
        "$a",
        "{a,b}",
        "😀",
    ];
    let stem = fresh_name();
    let new = |(index, text): (i64, &str)| {
        let new = NewKey::default().with_first_id(ODD + index * 1000).with_description(text);
        (Key::new(format!("{text}{stem}")).unwrap(), new)
    };
    let keys: Vec<(Key, NewKey)> = (0..).zip(texts).map(new).collect();
    assert_each_key_gets_its_own(&connect().await, &keys).await;
}

pub async fn one_bad_key_fails_alone_in_a_batch(connect: Connect<'_>) {
    let store = connect().await;
    let unknown = fresh_key();
    let mut keys = new_keys(5);
    keys[1].1 = NewKey::default().with_step(0);
    keys[3].1 = NewKey::default().with_first_id(MAX_ID - 2);
    let created = store.create_many(&keys).await.expect("one key failed the whole batch");
    let created: Vec<_> =
        created.into_iter().map(|result| result.map_err(|error| error.kind())).collect();
    assert_eq!(created, [Ok(true), Err(ErrorKind::InvalidInput), Ok(true), Ok(true), Ok(true)]);

    let request = |index: usize| Request::new(keys[index].0.clone(), 10);
    let requests = [
        request(0),
        Request::new(unknown.clone(), 10),
        request(2).with_ceiling(3003),
        request(3),
        request(4),
    ];
    let answers = reserve_all(&store, &requests).await.into_iter();
    let answers = answers.map(|answer| {
        answer.map(|answer| answer.range().ok_or(answer.left())).map_err(|error| error.kind())
    });
    assert_eq!(
        answers.collect::<Vec<_>>(),
        [
            Ok(Ok(1000..1010)),
            Err(ErrorKind::UnknownKey),
            Ok(Err(4)),
            Ok(Err(3)),
            Ok(Ok(5000..5010))
        ]
    );
    let found = all(store.get_many(&[unknown, keys[2].0.clone(), keys[3].0.clone()]).await, 3);
    let found = found.into_iter().map(|counter| counter.map(|counter| counter.next_id()));
    assert_eq!(found.collect::<Vec<_>>(), [None, Some(3000), Some(MAX_ID - 2)]);
}

pub async fn a_key_twice_in_a_batch_gets_two_ranges(connect: Connect<'_>) {
    let store = connect().await;
    let ledger = Ledger::default();
    let key = new_counter(&store, 1, 1).await;
    for answer in reserve_all(&store, &[5, 70, 5].map(|size| Request::new(key.clone(), size))).await
    {
        ledger.record(answer.unwrap().range().expect("a range")).expect("no repeat");
    }
    assert_eq!((ledger.count(), next_free(&store, &key).await), (80, 81));
}

pub async fn overlapping_batches_never_overlap_or_deadlock(connect: Connect<'_>) {
    const CLIENTS: u64 = 4;
    const ROUNDS: u64 = 5;
    let keys = new_keys(12);
    all(connect().await.create_many(&keys).await, keys.len());
    let ledgers: Vec<_> = names(&keys).into_iter().map(|key| (key, Ledger::default())).collect();
    join_all((0..CLIENTS).map(async |_| {
        let store = connect().await;
        let mut order: Vec<_> = ledgers.iter().collect();
        for _ in 0..ROUNDS {
            fastrand::shuffle(&mut order);
            let requests: Vec<_> =
                order.iter().map(|(key, _)| Request::new(key.clone(), 7)).collect();
            for ((_, ledger), answer) in order.iter().zip(reserve_all(&store, &requests).await) {
                ledger.record(answer.unwrap().range().expect("a range")).expect("no repeat");
            }
        }
    }))
    .await;
    let store = connect().await;
    for (key, ledger) in &ledgers {
        assert_eq!(ledger.count(), CLIENTS * ROUNDS * 7);
        assert!(next_free(&store, key).await > ledger.highest());
    }
}

pub async fn racing_batches_create_each_key_once(connect: Connect<'_>) {
    let keys = &new_keys(20);
    let stores = join_all([(); 4].map(|()| connect())).await;
    let racers = stores.iter().enumerate().map(async |(racer, store)| {
        let own: Vec<_> = keys[racer..].iter().rev().cloned().collect();
        let created = all(store.create_many(&own).await, own.len());
        own.into_iter()
            .zip(created)
            .filter_map(|((key, _), created)| created.then_some(key))
            .collect::<Vec<Key>>()
    });
    let mut created = join_all(racers).await.concat();
    let mut expected = names(keys);
    created.sort();
    expected.sort();
    assert_eq!(created, expected);
}

pub async fn many_keys_open_at_once(connect: Connect<'_>) {
    let store = connect().await;
    let keys = new_keys(store.limits().max_batch_keys() as i64 + 20);
    let allocator = Allocator::builder(store).timeout(crate::support::PATIENCE).build().unwrap();
    join_all(keys.into_iter().map(async |(key, new)| {
        let sequence = allocator.sequence_or_create(key, new.clone()).await.expect("the key opens");
        assert_eq!(sequence.try_next_id(), Some(new.first_id()));
    }))
    .await;
}
