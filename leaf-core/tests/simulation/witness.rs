//! Nodes run and restart while one store of a pair loses writes. Nobody steps in.

use std::{cell::Cell, collections::HashMap, rc::Rc, time::Duration};

use fastrand::Rng;
use leaf_core::{backend::Side, *};
use leaf_testkit::Ledger;
use tokio::{task::JoinSet, time::sleep};

use crate::{
    halt,
    lossy::{LossyStore, Writes},
    on_paused_time, seeds,
};

#[derive(Clone, Copy, PartialEq)]
enum Setup {
    Witnessed,
    /// The store that loses writes, by itself.
    Alone,
    WitnessedWithNoLoss,
}

#[derive(Default)]
struct Tally {
    ledgers: HashMap<String, Ledger>,
    repeats: Cell<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Outcome {
    issued: u64,
    repeats: u64,
    losses: u64,
    healed: u64,
}

impl Tally {
    /// Draws some IDs, and says whether it got them.
    async fn draw(&self, allocator: &Allocator, key: &str, count: u64, setup: Setup) -> bool {
        let sequence = match allocator.sequence_or_create(key, NewKey::default()).await {
            Ok(sequence) => sequence,
            // A loss in the middle of an opening can fail that one call.
            Err(_) => return false,
        };
        match sequence.next_ids(count).await {
            Ok(ids) => {
                let repeats =
                    ids.ranges().filter(|range| self.ledgers[key].record(range.clone()).is_err());
                self.repeats.set(self.repeats.get() + repeats.count() as u64);
                true
            }
            Err(error) => {
                assert!(setup == Setup::Alone || error.kind() == ErrorKind::TimedOut, "{error:?}");
                false
            }
        }
    }

    fn keys(&self) -> Vec<String> {
        (0..self.ledgers.len()).map(|number| number.to_string()).collect::<Vec<_>>()
    }
}

async fn work(tally: Rc<Tally>, allocator: Allocator, setup: Setup, mut rng: Rng) {
    loop {
        let key = rng.choice(tally.keys()).unwrap();
        tally.draw(&allocator, &key, rng.u64(1..30), setup).await;
        sleep(Duration::from_millis(rng.u64(1..150))).await;
    }
}

async fn simulate(seed: u64, setup: Setup) -> Outcome {
    let mut rng = Rng::with_seed(seed);
    let stores = [LossyStore::new(rng.fork()), LossyStore::new(rng.fork())];
    let victim = &stores[rng.usize(..2)];
    let ledgers =
        (0..rng.u8(1..=4)).map(|number| (number.to_string(), Ledger::default())).collect();
    let tally = Rc::new(Tally { ledgers, ..Tally::default() });
    let mut pairs: Vec<WitnessedStore> = Vec::new();
    let mut boot = |rng: &mut Rng| {
        let (node, step) = (pairs.len(), rng.u64(1..40));
        pairs.push(WitnessedStore::new(stores[0].for_node(node), stores[1].for_node(node)));
        let builder = match setup {
            Setup::Alone => Allocator::builder(victim.for_node(node)),
            _ => Allocator::builder(pairs[node].clone()),
        };
        let policies = [
            Policy::fixed(step),
            Policy::on_demand(step),
            Policy::adaptive().step(step).max_segment(90),
        ];
        let allocator = builder.policy(rng.choice(policies).unwrap()).build().unwrap();
        let mut tasks = JoinSet::new();
        for _ in 0..2 {
            tasks.spawn_local(work(tally.clone(), allocator.clone(), setup, rng.fork()));
        }
        (allocator, tasks)
    };

    let (mut nodes, mut losses) =
        ((0..rng.u8(2..=4)).map(|_| boot(&mut rng)).collect::<Vec<_>>(), 0);
    for _ in 0..8 {
        sleep(Duration::from_millis(rng.u64(..700))).await;
        if setup != Setup::WitnessedWithNoLoss {
            for store in &stores {
                store.set_flaky(rng.u8(..4) == 0);
                store.set_writes(match rng.u8(..10) {
                    0 => Writes::AreRefused,
                    1 => Writes::FindKeysLocked,
                    _ => Writes::Succeed,
                });
            }
            victim.lose(&mut rng);
            losses += 1;
            if rng.bool() {
                halt(nodes.swap_remove(rng.usize(..nodes.len())).1).await;
                nodes.push(boot(&mut rng));
            }
        }
    }
    for store in &stores {
        store.set_flaky(false);
        store.set_writes(Writes::Succeed);
    }
    sleep(Duration::from_secs(1)).await;
    let (allocators, tasks): (Vec<_>, Vec<_>) = nodes.into_iter().unzip();
    for tasks in tasks {
        halt(tasks).await;
    }
    for allocator in allocators {
        for key in tally.keys() {
            let is_served = tally.draw(&allocator, &key, 500, setup).await;
            assert!(is_served || setup == Setup::Alone, "service did not return by itself");
        }
    }
    let healed =
        pairs.iter().map(|pair| pair.healed(Side::Primary) + pair.healed(Side::Witness)).sum();
    if setup == Setup::WitnessedWithNoLoss {
        assert_eq!(healed, 0, "a race was taken for a loss");
    }
    let issued = tally.ledgers.values().map(Ledger::count).sum();
    Outcome { issued, repeats: tally.repeats.get(), losses, healed }
}

fn run(seed: u64, setup: Setup) -> Outcome {
    on_paused_time(seed, async {
        let outcome = simulate(seed, setup).await;
        assert!(outcome.repeats == 0 || setup == Setup::Alone, "an ID was issued twice");
        outcome
    })
}

#[test]
fn no_id_repeats_with_a_witness_and_some_do_without() {
    let (mut total, mut repeating) = (Outcome::default(), 0);
    for seed in seeds() {
        let outcome = run(seed, Setup::Witnessed);
        total.issued += outcome.issued;
        total.losses += outcome.losses;
        total.healed += outcome.healed;
        repeating += usize::from(run(seed, Setup::Alone).repeats > 0);
    }
    let count = seeds().count();
    println!("{count} seeds with a witness: {total:?}; without it, {repeating} repeated an ID");
    assert!(count < 100 || (repeating > count / 2 && total.healed > 0), "the faults do too little");
}

#[test]
fn a_race_is_not_counted_as_healing() {
    for seed in seeds() {
        run(seed, Setup::WitnessedWithNoLoss);
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..10 {
        assert_eq!(run(seed, Setup::Witnessed), run(seed, Setup::Witnessed));
    }
}
