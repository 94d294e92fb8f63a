//! Loom explores every interleaving of the shipped buffer with a stand-in for the refill's task.

use std::sync::atomic::{AtomicI64, AtomicU32, Ordering::SeqCst};

use loom::{sync::Arc, thread};

use super::*;
use crate::{
    ErrorKind, Options,
    backend::{Counter, Reservation},
};

/// A buffer and a counter. Whoever is told to start a refill does its work.
struct Rig {
    buffer: Buffer,
    counter: AtomicI64,
    refills: AtomicU32,
}

impl Rig {
    fn open(policy: Policy) -> Arc<Self> {
        let settings = Options::default().policy(policy).over(Settings::default()).unwrap();
        let buffer = Buffer::new(Key::new("k").unwrap(), settings);
        let rig = Self { buffer, counter: 1.into(), refills: 0.into() };
        rig.request(Want::Open).finish().unwrap();
        Arc::new(rig)
    }

    fn follow_up(&self, follow_up: FollowUp) {
        if follow_up.should_start_refill {
            while self.call_the_store() != Progress::Done {}
        }
    }

    fn call_the_store(&self) -> Progress {
        assert_eq!(self.refills.fetch_add(1, SeqCst), 0, "two reservations are in flight");
        let result = match self.buffer.next_need() {
            Need::Read => self.buffer.accept_counter(&Counter::new(self.buffer.key.clone(), 1)),
            Need::FirstRange | Need::NextRange => match self.buffer.plan_reservation() {
                Some(request) => {
                    let size = request.size() as i64;
                    let start = self.counter.fetch_add(size, SeqCst);
                    self.buffer.accept_reservation(&Reservation::granted(start..start + size))
                }
                None => Ok(()),
            },
            Need::Create(_) => Ok(()),
        };
        if let Err(error) = result {
            self.buffer.accept_failure(error);
        }
        self.refills.fetch_sub(1, SeqCst);
        self.buffer.progress()
    }

    fn request(&self, want: Want) -> Reply {
        let (reply, follow_up) = self.buffer.request(want);
        self.follow_up(follow_up);
        reply
    }

    fn try_next(&self) -> Option<i64> {
        let (id, follow_up) = match self.buffer.take_one() {
            Some(id) if self.buffer.reaches_checkpoint(id) => {
                (Some(id), self.buffer.pass_checkpoint())
            }
            Some(id) => return Some(id),
            None => self.buffer.take_after_miss(),
        };
        self.follow_up(follow_up);
        id
    }

    fn try_twice(&self) -> Vec<i64> {
        let ids: Vec<i64> = [self.try_next(), self.try_next()].into_iter().flatten().collect();
        assert!(ids.is_sorted(), "{ids:?} do not rise");
        ids
    }

    fn assert_sound(&self, mut ids: Vec<i64>) {
        ids.extend(self.request(Want::Ids(4)).finish().unwrap());
        ids.sort_unstable();
        assert!(ids.windows(2).all(|pair| pair[0] < pair[1]), "a repeat in {ids:?}");
        assert!(ids.iter().all(|id| (1..self.counter.load(SeqCst)).contains(id)), "{ids:?}");
    }
}

impl Reply {
    /// Once all threads have ended, a caller still without an answer has been forgotten.
    fn finish(self) -> Result<Ids> {
        match self {
            Self::Now(result) => result,
            Self::Later(_, mut receiver) => receiver.try_recv().expect("the waiter was answered"),
        }
    }
}

/// Runs `a` and `b` in every interleaving, then `check` on what they returned.
fn race<A: 'static, B: 'static>(
    open: impl Fn() -> Arc<Rig> + Send + Sync + 'static,
    a: fn(&Rig) -> A,
    b: fn(&Rig) -> B,
    check: fn(&Rig, A, B),
) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let rig = open();
        let other = Arc::clone(&rig);
        let thread = thread::spawn(move || a(&other));
        let from_b = b(&rig);
        check(&rig, thread.join().unwrap(), from_b);
    });
}

#[test]
fn loom_ids_stay_unique_across_segment_switches() {
    for policy in [
        Policy::fixed(1),
        Policy::fixed(2),
        Policy::on_demand(2),
        Policy::adaptive().step(3).max_segment(3),
    ] {
        race(
            move || Rig::open(policy),
            Rig::try_twice,
            Rig::try_twice,
            |rig, a, b| {
                rig.assert_sound([a, b].concat());
            },
        );
    }
}

#[test]
fn loom_nothing_is_issued_from_a_range_that_another_process_took() {
    let open = || {
        let rig = Rig::open(Policy::on_demand(2));
        rig.counter.store(100, SeqCst);
        rig.try_next();
        rig
    };
    race(
        open,
        Rig::try_twice,
        |rig| rig.request(Want::Ids(2)),
        |rig, mut ids, batch| {
            ids.extend(batch.finish().unwrap());
            assert!(ids.iter().all(|id| !(3..100).contains(id)), "{ids:?}");
            rig.assert_sound(ids);
        },
    );
}

#[test]
fn loom_chunks_and_single_ids_never_overlap() {
    let chunk = |rig: &Rig| rig.buffer.cursor.take(|_| 2).into_iter().flatten().collect();
    race(
        || Rig::open(Policy::fixed(2)),
        Rig::try_twice,
        chunk,
        |rig, a, b: Vec<i64>| {
            rig.assert_sound([a, b].concat());
        },
    );
}

#[test]
fn loom_no_waiter_is_forgotten() {
    race(
        || Rig::open(Policy::on_demand(1)),
        |rig| rig.request(Want::Ids(3)),
        |rig| (rig.request(Want::Range(2)), rig.request(Want::Ids(1))),
        |rig, batch, (range, one)| {
            let ids: Vec<i64> =
                [batch, range, one].into_iter().flat_map(|r| r.finish().unwrap()).collect();
            assert_eq!(ids.len(), 6);
            rig.assert_sound(ids);
        },
    );
}

#[test]
fn loom_no_prefetch_is_forgotten() {
    race(
        || Rig::open(Policy::fixed(2).prefetch_when_left(0.5)),
        Rig::try_twice,
        Rig::try_next,
        |rig, _, _| {
            // A whole segment is in memory, unless the trigger was passed and nobody acted.
            assert!(rig.buffer.stats().buffered() >= 2, "{:?}", rig.buffer.stats());
        },
    );
}

#[test]
fn loom_a_stop_repeats_nothing() {
    let open = || {
        let rig = Rig::open(Policy::fixed(3).prefetch_when_left(1.0));
        rig.counter.store(1, SeqCst);
        rig
    };
    race(open, Rig::try_twice, Rig::try_twice, |rig, a, b| {
        let stopped = rig.request(Want::Ids(1)).finish().unwrap_err();
        assert_eq!(stopped.kind(), ErrorKind::CounterMovedBack);
        assert_eq!(rig.try_next(), None);
        rig.counter.store(4, SeqCst);
        rig.buffer.resume(4).unwrap();
        rig.assert_sound([a, b].concat());
    });
}

#[test]
fn loom_a_caller_who_leaves_costs_the_others_nothing() {
    // This caller starts no refill until it has left again, so the other can queue behind it.
    let come_and_go = |rig: &Rig| {
        let (reply, follow_up) = rig.buffer.request(Want::Ids(3));
        if let Reply::Later(ticket, _) = &reply {
            rig.buffer.leave(*ticket);
        }
        rig.follow_up(follow_up);
        match reply {
            Reply::Now(ids) => ids.unwrap(),
            Reply::Later(_, mut answer) => answer.try_recv().map_or(Ids::default(), Result::unwrap),
        }
    };
    race(
        || Rig::open(Policy::on_demand(1)),
        come_and_go,
        |rig| rig.request(Want::Ids(2)),
        |rig, left, stayed| {
            let stayed = stayed.finish().unwrap();
            assert_eq!(stayed.len(), 2);
            rig.assert_sound(left.chain(stayed).collect());
        },
    );
}

#[test]
fn loom_an_abandoned_refill_forgets_nobody_and_can_be_started_again() {
    let start_and_abandon = |rig: &Rig| {
        let (reply, follow_up) = rig.buffer.request(Want::Ids(3));
        if follow_up.should_start_refill {
            rig.buffer.plan_reservation();
            rig.buffer.abandon_refill(&Error::no_runtime());
        }
        reply
    };
    race(
        || Rig::open(Policy::fixed(1)),
        start_and_abandon,
        |rig| (rig.try_next(), rig.request(Want::Ids(2))),
        |rig, first, (one, second)| {
            let served = [first, second].into_iter().flat_map(Reply::finish).flatten();
            rig.assert_sound(served.chain(one).collect());
        },
    );
}

#[test]
fn loom_nothing_reserved_before_a_discard_is_issued_after_it() {
    let discard_and_draw = |rig: &Rig| {
        let reserved_before = rig.counter.load(SeqCst);
        rig.buffer.discard();
        let id = rig.try_next();
        assert!(id.is_none_or(|id| id >= reserved_before), "{id:?} is below {reserved_before}");
        id
    };
    race(
        || Rig::open(Policy::fixed(2).prefetch_when_left(1.0)),
        Rig::try_twice,
        discard_and_draw,
        |rig, a, b| {
            rig.assert_sound(a.into_iter().chain(b).collect());
        },
    );
}

/// Loom gives an add the latest value whatever the ordering, so this looks through a plain load.
#[test]
fn loom_whoever_sees_the_new_end_sees_the_new_start() {
    let look = |rig: &Rig| {
        rig.buffer.cursor.take(|left| {
            assert!(left <= 2, "the new end came with the old start");
            1
        })
    };
    let publish = |rig: &Rig| rig.buffer.cursor.publish(100..102);
    let open = || {
        let rig = Rig::open(Policy::on_demand(1));
        rig.try_next();
        rig
    };
    race(open, publish, look, |_, (), taken| assert!(taken.is_none_or(|ids| ids == (100..101))));
}

#[test]
fn a_top_up_never_overtakes_the_prefetched_segment() {
    loom::model(|| {
        let rig = Rig::open(Policy::on_demand(1));
        let add = |ids| rig.buffer.accept_reservation(&Reservation::granted(ids));
        add(10..11).unwrap();
        assert_eq!(rig.try_next(), Some(1));
        add(20..21).unwrap();
        assert_eq!(rig.try_twice(), [10, 20]);
    });
}
