use std::{
    cell::{RefCell, RefMut},
    collections::HashMap,
    ops::Range,
};

use leaf_core::Key;
use leaf_testkit::Ledger;

/// What every node has issued.
#[derive(Default)]
pub struct History {
    ledgers: RefCell<HashMap<Key, Ledger>>,
    marks: RefCell<HashMap<(u32, Key), Marks>>,
    events: RefCell<HashMap<Event, u64>>,
}

/// What one node has done with one key.
#[derive(Clone, Copy, Default)]
pub struct Marks {
    /// The highest ID from a finished call on the sequence.
    pub highest: i64,
    /// Where the counter stood at the last `discard`.
    pub discarded_below: i64,
    /// A handle from before a `close` promises only that its IDs are unique.
    pub closings: u32,
}

#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub enum Event {
    Refusal,
    Close,
    IdleClose,
    Discard,
}

impl History {
    pub fn record(&self, key: &Key, ids: Range<i64>) {
        self.ledgers.borrow_mut().entry(key.clone()).or_default().record(ids).unwrap();
    }

    pub fn marks(&self, node: u32, key: &Key) -> RefMut<'_, Marks> {
        RefMut::map(self.marks.borrow_mut(), |marks| marks.entry((node, key.clone())).or_default())
    }

    pub fn note(&self, event: Event) {
        *self.events.borrow_mut().entry(event).or_default() += 1;
    }

    pub fn count(&self, event: Event) -> u64 {
        self.events.borrow().get(&event).copied().unwrap_or(0)
    }

    pub fn issued(&self) -> u64 {
        self.ledgers.borrow().values().map(Ledger::count).sum()
    }
}
