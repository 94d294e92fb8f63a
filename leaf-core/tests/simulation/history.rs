use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    ops::Range,
};

use leaf_core::Key;
use leaf_testkit::Ledger;

/// What every node has issued.
#[derive(Default)]
pub struct History {
    ledgers: RefCell<HashMap<Key, Ledger>>,
    /// The highest ID from a finished call on each node's sequence.
    highest: RefCell<HashMap<(u32, Key), i64>>,
    refusals: Cell<u64>,
}

impl History {
    pub fn record(&self, key: &Key, ids: Range<i64>) {
        self.ledgers.borrow_mut().entry(key.clone()).or_default().record(ids).unwrap();
    }

    pub fn highest(&self, node: u32, key: &Key) -> i64 {
        self.highest.borrow().get(&(node, key.clone())).copied().unwrap_or(0)
    }

    pub fn rise(&self, node: u32, key: &Key, id: i64) {
        let id = id.max(self.highest(node, key));
        self.highest.borrow_mut().insert((node, key.clone()), id);
    }

    pub fn refusal(&self) {
        self.refusals.set(self.refusals.get() + 1);
    }

    pub fn counts(&self) -> [u64; 2] {
        [self.ledgers.borrow().values().map(Ledger::count).sum(), self.refusals.get()]
    }
}
