//! A store that outlives the runtime on which it connected.

use std::thread;

use leaf_core::{
    Allocator, NewKey, Policy,
    backend::{Backend, StoreBuilder},
};
use tokio::runtime::{Builder, Runtime};

use crate::{assert_no_repeats, draw, fresh_key};

/// One allocator serves runtimes that start and end side by side, as those of tests do.
pub fn come_and_go<S: Backend>(url: &str) {
    let runtime =
        || -> Runtime { Builder::new_current_thread().enable_all().build().expect("a runtime") };
    let store = runtime().block_on(StoreBuilder::<S>::new(url).connect()).expect("connect");
    let allocator = Allocator::builder(store).policy(Policy::fixed(10)).build().expect("build");
    let key = fresh_key();
    let one_test = |count: usize| {
        runtime().block_on(async {
            let opened = allocator.sequence_or_create(&key, NewKey::default()).await;
            draw(opened.expect("the key opens"), count).await
        })
    };
    let ids: Vec<i64> = thread::scope(|scope| {
        let series = |count: usize| {
            scope.spawn(move || (0..8).flat_map(|_| one_test(count)).collect::<Vec<i64>>())
        };
        [15, 35, 50]
            .map(series)
            .into_iter()
            .flat_map(|thread| thread.join().expect("no failure"))
            .collect()
    });
    assert_eq!(assert_no_repeats(ids), 800);
}
