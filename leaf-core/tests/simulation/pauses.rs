//! Operators pause and resume the witness, and are cut off as they do, while nodes reserve and
//! crash and one store is restored.

use std::{cell::Cell, rc::Rc, time::Duration};

use fastrand::Rng;
use leaf_core::{backend::*, recovery::Recovery, *};
use leaf_testkit::Ledger;
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{halt, lossy::LossyStore, on_paused_time, seeds};

const KEYS: [&str; 3] = ["busy", "other", "seldom"];

struct World {
    primary: LossyStore,
    witness: LossyStore,
    ledgers: [Ledger; 3],
    pauses: Cell<u64>,
    resumptions: Cell<u64>,
}

impl World {
    async fn new(rng: &mut Rng) -> Rc<Self> {
        let world = Rc::new(Self {
            primary: LossyStore::new(rng.fork()),
            witness: LossyStore::new(rng.fork()),
            ledgers: Default::default(),
            pauses: Cell::default(),
            resumptions: Cell::default(),
        });
        world.primary.renew_mark().await.unwrap();
        for key in KEYS {
            world.pair().create(&Key::new(key).unwrap(), &NewKey::default()).await.unwrap();
        }
        world
    }

    fn pair(&self) -> WitnessedStore {
        WitnessedStore::new(self.primary.clone(), self.witness.clone())
    }

    fn boot(self: &Rc<Self>, rng: &mut Rng) -> (Allocator, JoinSet<()>) {
        let step = rng.u64(1..30);
        let policy = if rng.bool() { Policy::fixed(step) } else { Policy::on_demand(step) };
        let allocator = Allocator::builder(self.pair()).policy(policy).build().unwrap();
        let mut tasks = JoinSet::new();
        tasks.spawn_local(Rc::clone(self).work(allocator.clone(), rng.fork()));
        (allocator, tasks)
    }

    async fn draw(&self, allocator: &Allocator, key: usize, count: u64) -> Result<()> {
        let sequence = allocator.sequence(KEYS[key]).await?;
        if sequence.stats().is_stopped() {
            sequence.resume().await?;
        }
        for range in sequence.next_ids(count).await?.ranges() {
            self.ledgers[key].record(range).expect("an ID was issued twice");
        }
        Ok(())
    }

    async fn work(self: Rc<Self>, allocator: Allocator, mut rng: Rng) {
        loop {
            let key = if rng.u8(..12) == 0 { 2 } else { rng.usize(..2) };
            let _ = self.draw(&allocator, key, rng.u64(1..30)).await;
            sleep(Duration::from_millis(rng.u64(1..300))).await;
        }
    }

    async fn operate(self: Rc<Self>, mut rng: Rng) {
        loop {
            sleep(Duration::from_millis(rng.u64(..1500))).await;
            let pair = self.pair();
            let lifetime =
                Duration::from_millis(if rng.u8(..4) == 0 { rng.u64(..1200) } else { 60_000 });
            if rng.bool() {
                let paused = timeout(lifetime, pair.pause_witness()).await;
                self.pauses.set(self.pauses.get() + u64::from(matches!(paused, Ok(Ok(_)))));
            } else {
                let resumed = timeout(lifetime, pair.resume_witness()).await;
                self.resumptions
                    .set(self.resumptions.get() + u64::from(matches!(resumed, Ok(Ok(true)))));
            }
        }
    }

    /// After a restore in a pause that the witness never heard of, the manual asks for `leaf recover`.
    /// So this picks only backups that show such a pause. Otherwise every backup is fair.
    /// Says whether there was such a backup.
    fn restore_the_primary(&self, oldest: usize, rng: &mut Rng) -> bool {
        let stages = self.primary.values_of("~leaf/witness/stage");
        let stage = stages[stages.len() - 1];
        let copy = *self.witness.values_of("~leaf/witness-of/").last().unwrap();
        let is_unheard = copy % 3 == 1 && stage > copy;
        // A recovery has renewed an old pause, which no backup can tell from the old one.
        if copy % 3 == 1 && stage % 3 == 0 && stage < copy && self.primary.is_intact() {
            return false;
        }
        let first_with_a_trace = stages.iter().rposition(|stage| *stage <= copy).unwrap() + 2;
        let oldest = if is_unheard { first_with_a_trace } else { oldest };
        self.primary.restore_visibly_to(rng.usize(oldest..=stages.len()));
        true
    }

    /// Says whether the store had stopped.
    async fn recover_if_stopped(&self) -> bool {
        let queue = StoreQueue::new(self.pair());
        if !matches!(queue.history().await, Ok(History::Changed(_))) {
            return false;
        }
        let ends = KEYS.map(|key| (Key::new(key).unwrap(), self.primary.highest()));
        let _ = Recovery::from_logs(ends).run(&queue).await;
        true
    }
}

/// Counts the IDs, pauses, resumptions, restores and stops.
async fn simulate(seed: u64) -> [u64; 5] {
    let mut rng = Rng::with_seed(seed);
    let world = World::new(&mut rng).await;
    let World { primary, witness, .. } = &*world;
    let oldest = primary.age();
    let loses_the_primary = rng.u8(..4) > 0;
    let mut nodes: Vec<_> = (0..rng.u8(1..=3)).map(|_| world.boot(&mut rng)).collect();
    let mut operators = JoinSet::new();
    for _ in 0..rng.u8(1..=2) {
        operators.spawn_local(Rc::clone(&world).operate(rng.fork()));
    }

    let (mut restores, mut stops) = (0, 0);
    for _ in 0..8 {
        sleep(Duration::from_millis(rng.u64(..1500))).await;
        primary.set_flaky(rng.u8(..6) == 0);
        witness.set_flaky(rng.u8(..6) == 0);
        witness.set_away(rng.u8(..5) == 0);
        if rng.u8(..3) == 0 {
            if loses_the_primary {
                restores += u64::from(world.restore_the_primary(oldest, &mut rng));
            } else {
                restores += 1;
                witness.restore_to(rng.usize(1..=witness.age()));
            }
        } else if rng.bool() {
            stops += u64::from(world.recover_if_stopped().await);
        }
        if rng.bool() {
            halt(nodes.swap_remove(rng.usize(..nodes.len())).1).await;
            nodes.push(world.boot(&mut rng));
        }
    }

    halt(operators).await;
    primary.set_flaky(false);
    witness.set_flaky(false);
    witness.set_away(false);
    sleep(Duration::from_secs(2)).await;
    // A node can be the only one to remember a lost pause, and tell of it only after a recovery.
    for attempt in 1.. {
        stops += u64::from(world.recover_if_stopped().await);
        let Err(error) = world.pair().resume_witness().await else { break };
        assert!(error.is_history_change() && attempt < 3, "{error}");
    }
    assert!(loses_the_primary || stops == 0, "a loss of the witness stopped the pair");
    assert_eq!(world.pair().witness_state().await.unwrap(), WitnessState::Required);

    // The witness must by now have all that was issued in any pause.
    if loses_the_primary {
        primary.restore_visibly_to(rng.usize(oldest..=primary.age()));
    }
    nodes.push(world.boot(&mut rng));
    while let Some((allocator, tasks)) = nodes.pop() {
        halt(tasks).await;
        for key in 0..KEYS.len() {
            world.draw(&allocator, key, 100).await.expect("service returns");
        }
    }
    let issued = world.ledgers.iter().map(Ledger::count).sum();
    [issued, world.pauses.get(), world.resumptions.get(), restores, stops]
}

#[test]
fn no_id_repeats_across_pauses() {
    let mut totals = [0; 5];
    for seed in seeds() {
        for (total, count) in totals.iter_mut().zip(on_paused_time(seed, simulate(seed))) {
            *total += count;
        }
    }
    let count = seeds().count();
    println!("{count} seeds: {totals:?} IDs, pauses, resumptions, restores and stops");
    assert!(count < 100 || !totals.contains(&0), "the simulation exercises too little");
}

#[test]
fn a_node_that_missed_the_end_of_a_pause_heals_the_primary() {
    on_paused_time(0, async {
        let world = World::new(&mut Rng::with_seed(0)).await;
        world.pair().pause_witness().await.unwrap();
        let node = Allocator::builder(world.pair()).policy(Policy::on_demand(10)).build().unwrap();
        world.witness.set_away(true);
        world.draw(&node, 0, 10).await.unwrap();
        let backup = world.primary.age();
        world.draw(&node, 0, 10).await.unwrap();

        world.witness.set_away(false);
        assert!(world.pair().resume_witness().await.unwrap());
        world.primary.restore_visibly_to(backup);
        world.draw(&node, 0, 10).await.unwrap();
    });
}
