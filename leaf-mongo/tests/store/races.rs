//! Clients whose batches race for the same keys.

use std::{cell::Cell, time::Duration};

use futures_util::future::join;
use leaf_mongo::{
    MongoStore,
    backend::{Request, SegmentStore},
};
use leaf_testkit::{Ledger, faults::Proxy, new_counter, with_options};

use crate::fresh_collection;

#[tokio::test(flavor = "multi_thread")]
async fn a_distant_batch_serves_the_keys_that_it_lost_to_a_near_one() {
    const ROUNDS: u64 = 5;
    // The timeout is long, so that a busy machine is not taken for a lock.
    let url = with_options(&fresh_collection().await.1, "leaf_timeout_ms=60000");
    let proxy = Proxy::start(&url).unwrap();
    let near = MongoStore::connect(&url).await.unwrap();
    let distant = MongoStore::connect(proxy.url()).await.unwrap();
    let mut requests: Vec<Request> = Vec::new();
    for _ in 0..100 {
        requests.push(Request::new(new_counter(&near, 1, 1).await, 10));
    }
    let ledgers: Vec<Ledger> = requests.iter().map(|_| Ledger::default()).collect();
    let take_from_each = async |store: &MongoStore| {
        for (answer, ledger) in
            store.reserve_many(&requests).await.unwrap().into_iter().zip(&ledgers)
        {
            ledger.record(answer.unwrap().range().unwrap()).expect("no repeat");
        }
    };

    proxy.set_delay(Duration::from_millis(20));
    let is_over = Cell::new(false);
    let near_load = async {
        while !is_over.get() {
            take_from_each(&near).await;
        }
    };
    let distant_load = async {
        // A batch that loses no key takes two round trips.
        let mut races_lost = 0;
        let has_lost_often = async || {
            let before = proxy.round_trips();
            take_from_each(&distant).await;
            races_lost += u64::from(proxy.round_trips() - before > 10);
            (races_lost == ROUNDS).then_some(())
        };
        leaf_testkit::eventually("the distant batch has lost races", has_lost_often).await;
        is_over.set(true);
    };
    join(near_load, distant_load).await;

    for (request, ledger) in requests.iter().zip(&ledgers) {
        let next_id = near.get(request.key()).await.unwrap().unwrap().next_id();
        assert_eq!(next_id.unsigned_abs(), ledger.count() + 1, "there is a gap");
    }
}
