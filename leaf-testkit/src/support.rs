//! Small things that tests of every store need.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use leaf_core::{
    Key, NewKey, Sequence,
    backend::{Counter, PageRequest, Request, SegmentStore},
};

use crate::Ledger;

/// Long enough that only a hang reaches it, even on a loaded machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

/// A name that no other run uses, fit for a table, a database or a user.
pub fn fresh_name() -> String {
    format!("leaf_{:016x}", fastrand::u64(..))
}

/// A key that no other run uses.
pub fn fresh_key() -> Key {
    Key::new(fresh_name()).expect("a fresh name is a valid key")
}

/// Appends parameters, written as `a=1&b=2`, to a URL that may have some already.
pub fn with_options(url: &str, options: &str) -> String {
    format!("{url}{}{options}", if url.contains('?') { '&' } else { '?' })
}

/// Runs a test on a runtime of its own.
pub fn block_on<T>(test: impl Future<Output = T>) -> T {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    runtime.expect("a runtime starts").block_on(test)
}

/// Polls until `check` gives a value, and panics if it never does.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = check().await {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Creates a fresh key.
pub async fn new_counter(store: &dyn SegmentStore, first_id: i64, step: i64) -> Key {
    let key = fresh_key();
    let new = NewKey::default().with_first_id(first_id).with_step(step);
    assert!(store.create(&key, &new).await.expect("create"), "a fresh key was not created");
    key
}

/// Reserves a range that must be granted.
pub async fn take(store: &dyn SegmentStore, key: &Key, size: u64) -> Range<i64> {
    let reservation = store.reserve(&Request::new(key.clone(), size)).await.expect("reserve");
    reservation.range().unwrap_or_else(|| panic!("{size} IDs were refused: {reservation:?}"))
}

/// Draws IDs one by one, checking that they rise.
pub async fn draw(sequence: Sequence, count: usize) -> Vec<i64> {
    let mut ids: Vec<i64> = Vec::with_capacity(count);
    for _ in 0..count {
        let id = sequence.next_id().await.expect("next_id");
        assert!(ids.last().is_none_or(|last| *last < id), "ID {id} did not rise");
        ids.push(id);
    }
    ids
}

/// Panics if an ID occurs twice, and otherwise counts them.
pub fn assert_no_repeats(ids: impl IntoIterator<Item = i64>) -> u64 {
    let ledger = Ledger::default();
    let mut run: Range<i64> = 0..0;
    for id in ids {
        if id != run.end {
            ledger.record(std::mem::replace(&mut run, id..id)).expect("IDs are unique");
        }
        run.end += 1;
    }
    ledger.record(run).expect("IDs are unique");
    ledger.count()
}

/// Follows the cursors to the end.
pub async fn list_all(store: &dyn SegmentStore, limit: usize) -> Vec<Counter> {
    let mut request = PageRequest::default().with_limit(limit);
    let mut counters: Vec<Counter> = Vec::new();
    loop {
        let page = store.list(&request).await.expect("list");
        assert!(page.counters().len() <= limit, "a page is over its limit of {limit}");
        counters.extend_from_slice(page.counters());
        let Some(cursor) = page.cursor() else { return counters };
        assert_ne!(Some(cursor), request.cursor(), "the cursor does not move");
        request = request.with_cursor(cursor);
    }
}
