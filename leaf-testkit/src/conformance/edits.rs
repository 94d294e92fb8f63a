//! What an allocator must do when someone changes the store behind its back.

use leaf_core::{Allocator, ErrorKind, NewKey, Policy, backend::Change};

use super::{Connect, Edit, Tamper, next_free};
use crate::{Ledger, draw, new_counter, take};

pub async fn deleted_key_is_never_restarted(connect: Connect<'_>, tamper: Tamper<'_>) {
    let store = connect().await;
    let key = new_counter(&store, 1, 100).await;
    let allocator = Allocator::builder(store.clone()).policy(Policy::fixed(100)).build().unwrap();
    let sequence = allocator.sequence(&key).await.unwrap();
    assert_eq!(draw(sequence, 10).await.last(), Some(&10));
    tamper(key.clone(), Edit::Delete).await;
    let sequence = allocator.sequence_or_create(&key, NewKey::default()).await.unwrap();
    assert_eq!(draw(sequence.clone(), 90).await, Vec::from_iter(11..=100));
    assert_eq!(sequence.next_id().await.unwrap_err().kind(), ErrorKind::UnknownKey);
    assert_eq!(store.get(&key).await.unwrap(), None);
}

pub async fn lowered_counter_stops_the_sequence(connect: Connect<'_>, tamper: Tamper<'_>) {
    let store = connect().await;
    let key = new_counter(&store, 1, 10).await;
    let allocator = Allocator::builder(connect().await).policy(Policy::on_demand(10)).build();
    let sequence = allocator.unwrap().sequence(&key).await.unwrap();
    assert_eq!(take(&store, &key, 10).await, 11..21);
    assert_eq!(draw(sequence.clone(), 20).await, (1..11).chain(21..31).collect::<Vec<_>>());

    tamper(key.clone(), Edit::SetNextId(5)).await;
    for _ in 0..3 {
        assert_eq!(sequence.next_id().await.unwrap_err().kind(), ErrorKind::CounterMovedBack);
    }
    assert_eq!(next_free(&store, &key).await, 5, "a stopped sequence walked the counter");
    assert_eq!(sequence.resume().await.unwrap_err().kind(), ErrorKind::CounterMovedBack);
    store.update(&key, &Change::default().with_next_id(31)).await.unwrap();
    sequence.resume().await.unwrap();
    assert_eq!(sequence.next_id().await.unwrap(), 31);
}

pub async fn bad_stored_steps_never_move_the_counter_back(
    connect: Connect<'_>,
    tamper: Tamper<'_>,
) {
    let store = connect().await;
    let key = new_counter(&store, 1, 1000).await;
    let open = async || Allocator::new(connect().await).sequence(&key).await.unwrap();
    let sequences = [open().await, open().await];
    let ledger = Ledger::default();
    for (stored, in_force) in [(1000, 1000), (10, 10), (5000, 5000), (0, 1000), (-1, 1000)] {
        tamper(key.clone(), Edit::SetStep(stored)).await;
        for sequence in &sequences {
            // Two reservations, since one may have been in flight before the edit.
            for _ in 0..2 {
                let reserved = sequence.stats().reservations();
                while sequence.stats().reservations() == reserved {
                    for range in sequence.next_ids(500).await.unwrap().ranges() {
                        ledger.record(range).expect("no repeat");
                    }
                }
            }
            assert_eq!(sequence.stats().step(), in_force);
        }
        assert!(next_free(&store, &key).await > ledger.highest());
    }
}
