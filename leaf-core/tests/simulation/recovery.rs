//! What a pair's callers see of one fault at a time. Nobody steps in, and nothing is synced.

use std::{rc::Rc, time::Duration};

use fastrand::Rng;
use futures_util::future::join_all;
use leaf_core::*;
use leaf_testkit::Ledger;
use tokio::{task::JoinSet, time::sleep};

use crate::{
    halt,
    lossy::{LossyStore, Writes},
    on_paused_time, seeds,
};

struct Fleet {
    stores: [LossyStore; 2],
    /// By key.
    ledgers: Vec<Ledger>,
}

impl Fleet {
    fn new(rng: &mut Rng, keys: usize) -> Rc<Self> {
        let stores = [LossyStore::new(rng.fork()), LossyStore::new(rng.fork())];
        Rc::new(Self { stores, ledgers: (0..keys).map(|_| Ledger::default()).collect() })
    }

    fn boot(&self, policy: Policy) -> Allocator {
        Self::boot_on(self.stores.clone(), policy)
    }

    fn boot_on([primary, witness]: [LossyStore; 2], policy: Policy) -> Allocator {
        Allocator::builder(WitnessedStore::new(primary, witness)).policy(policy).build().unwrap()
    }

    async fn draw(&self, allocator: &Allocator, key: usize, count: u64) -> Result<()> {
        let sequence = allocator.sequence_or_create(key.to_string(), NewKey::default()).await?;
        for range in sequence.next_ids(count).await?.ranges() {
            self.ledgers[key].record(range).expect("an ID was issued twice");
        }
        Ok(())
    }

    /// Asks for every key at once, and no call may fail.
    async fn draw_from_all(&self, allocator: &Allocator, count: u64) {
        let draws = (0..self.ledgers.len()).map(|key| self.draw(allocator, key, count));
        for result in join_all(draws).await {
            result.unwrap();
        }
    }
}

/// These take longer than a round of random faults, so they run for a part of the seeds.
fn for_some_seeds(scenario: impl AsyncFn(Rng)) {
    for seed in seeds().step_by(4) {
        on_paused_time(seed, scenario(Rng::with_seed(seed)));
    }
}

#[test]
fn after_a_loss_many_cold_keys_are_served_at_their_first_try() {
    for_some_seeds(async |mut rng| {
        let keys = rng.usize(10..30);
        let fleet = Fleet::new(&mut rng, keys);
        let policy = Policy::on_demand(rng.u64(1..40));
        let running = fleet.boot(policy);
        fleet.draw_from_all(&running, 1).await;
        let victim = &fleet.stores[rng.usize(..2)];
        let backup = rng.usize(1..=victim.age());
        fleet.draw_from_all(&running, 100_000).await;

        victim.restore_to(backup);
        let fresh = fleet.boot(policy);
        let order = if rng.bool() { [fresh, running] } else { [running, fresh] };
        for allocator in order {
            fleet.draw_from_all(&allocator, 50).await;
        }
        assert_eq!(fleet.stores[0].total(), fleet.stores[1].total());
    });
}

#[test]
fn a_store_that_takes_no_writes_wastes_one_range_for_each_key_and_node() {
    for_some_seeds(async |mut rng| {
        let keys = rng.usize(1..=4);
        let fleet = Fleet::new(&mut rng, keys);
        let step = rng.u64(1..40);
        let nodes: Vec<Allocator> =
            (0..rng.u8(1..=3)).map(|_| fleet.boot(Policy::on_demand(step))).collect();
        for node in &nodes {
            fleet.draw_from_all(node, step).await;
        }

        let victim = &fleet.stores[rng.usize(..2)];
        let before = fleet.stores[0].total();
        victim.set_writes(if rng.bool() { Writes::AreRefused } else { Writes::FindKeysLocked });
        let mut load = JoinSet::new();
        for node in &nodes {
            for key in 0..keys {
                let (fleet, node) = (Rc::clone(&fleet), node.clone());
                load.spawn_local(async move {
                    loop {
                        let error = fleet.draw(&node, key, step).await.unwrap_err();
                        assert_eq!(error.kind(), ErrorKind::TimedOut, "{error}");
                    }
                });
            }
        }
        sleep(Duration::from_secs(rng.u64(1..30))).await;
        halt(load).await;
        let wasted = fleet.stores[0].total().abs_diff(before);
        assert!(wasted <= step * (keys * nodes.len()) as u64, "{wasted} IDs in steps of {step}");

        victim.set_writes(Writes::Succeed);
        for node in &nodes {
            fleet.draw_from_all(node, 3 * step).await;
        }
    });
}

#[test]
fn a_distant_node_is_served_beside_near_ones_that_never_pause() {
    for_some_seeds(async |mut rng| {
        let keys = rng.usize(1..=2);
        let fleet = Fleet::new(&mut rng, keys);
        let boot = |round_trip_ms| {
            let round_trip = Duration::from_millis(round_trip_ms);
            let stores = fleet.stores.each_ref().map(|store| store.at_round_trip(round_trip));
            Fleet::boot_on(stores, Policy::on_demand(1))
        };
        let mut load = JoinSet::new();
        for _ in 0..rng.u8(1..=3) {
            let (fleet, near) = (Rc::clone(&fleet), boot(0));
            load.spawn_local(async move {
                loop {
                    fleet.draw_from_all(&near, 1).await;
                }
            });
        }
        let distant = boot(rng.u64(20..60));
        for _ in 0..10 {
            fleet.draw_from_all(&distant, 1).await;
        }
        halt(load).await;
    });
}
