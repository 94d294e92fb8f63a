use std::{cell::Cell, sync::Arc};

use leaf_core::{blocking::Allocator, *};
use leaf_testkit::assert_fails;

use crate::mock::*;

#[test]
fn the_thread_ends_with_the_last_handle() {
    thread_local!(static HELD: Cell<Option<Arc<()>>> = const { Cell::new(None) });
    let token = Arc::new(());
    let weak = Arc::downgrade(&token);
    let allocator = Allocator::connect(async move || {
        HELD.set(weak.upgrade());
        Ok(MemoryStore::new())
    })
    .unwrap();
    let mut local = allocator.sequence_or_create("k", NewKey::default()).unwrap().local();
    drop(allocator);
    assert!((0..100_000).map(|_| local.next_id().unwrap()).is_sorted_by(|a, b| a < b));
    assert_eq!(Arc::strong_count(&token), 2);
    drop(local);
    assert_eq!(Arc::strong_count(&token), 1);
}

#[test]
fn failures_and_panics_are_errors() {
    let refusal = Allocator::connect(async || Err::<MemoryStore, _>(Error::invalid("no host")));
    assert_fails(refusal, ErrorKind::InvalidInput, "no host");
    let panic = Allocator::connect(async || -> Result<MemoryStore> { panic!("on purpose") });
    assert_fails(panic, ErrorKind::Unavailable, "panicked");
    let builder = Allocator::builder(async || Ok(MemoryStore::new()));
    assert_fails(builder.floor(9).ceiling(5).connect(), ErrorKind::InvalidInput, "floor");

    let allocator = Allocator::connect(async || Ok(MemoryStore::new())).unwrap();
    let inside = allocator.clone();
    let nested = allocator.run(|_| async move { inside.exists("k") });
    assert_fails(nested, ErrorKind::InvalidInput, "own thread");
}

#[test]
fn a_call_without_options_takes_the_key_as_it_is_open() {
    let allocator = Allocator::connect(async || Ok(MemoryStore::new())).unwrap();
    let frugal = Options::default().policy(Policy::fixed(5));
    allocator.sequence_or_create_with("k", NewKey::default(), frugal).unwrap();
    // What another thread can do between a call's look at the options and its open.
    let reopen = async |inner: leaf_core::Allocator| {
        inner.close("k");
        inner.sequence("k").await.map(drop)
    };
    allocator.run(reopen).unwrap();
    assert_eq!(allocator.sequence("k").unwrap().next_id().unwrap(), 6);
    assert_eq!(allocator.sequence_or_create("k", NewKey::default()).unwrap().next_id().unwrap(), 7);
    assert_eq!(allocator.reserve("k", 2).unwrap().count(), 2);
}

#[tokio::test]
async fn it_also_works_on_the_only_thread_of_another_runtime() {
    let mock = Mock::default();
    let store = mock.clone();
    let allocator = Allocator::builder(async || Ok(store)).timeout(SECOND).connect().unwrap();
    let sequence = allocator.sequence_or_create("k", NewKey::default()).unwrap();
    assert_eq!(sequence.next_ids(5000).unwrap().len(), 5000);
    mock.script().always = Some(Fault::Hang);
    assert_eq!(kind(sequence.next_ids(MAX_BATCH)), ErrorKind::TimedOut);
    assert_eq!(kind(allocator.sequence_or_create("other", NewKey::default())), ErrorKind::TimedOut);
}
