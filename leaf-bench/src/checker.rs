//! The check that nothing comes twice. Adjacent ranges merge, so it needs memory only for gaps.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use leaf_core::{Error, ErrorKind, Key};
use leaf_testkit::Ledger;

/// Every range that one store granted, and every ID issued from them.
#[derive(Default)]
pub(crate) struct Checker {
    keys: Mutex<HashMap<Key, Arc<Ledgers>>>,
    repeat: OnceLock<String>,
}

#[derive(Default)]
struct Ledgers {
    granted: Ledger,
    issued: Ledger,
}

impl Checker {
    pub fn granted(&self, key: &Key, range: Range<i64>) {
        self.record(key, &self.ledgers(key).granted, range);
    }

    pub fn issued(&self, key: &Key, range: Range<i64>) {
        self.record(key, &self.ledgers(key).issued, range);
    }

    pub fn granted_count(&self) -> u64 {
        let keys = self.keys.lock().unwrap_or_else(PoisonError::into_inner);
        keys.values().map(|ledgers| ledgers.granted.count()).sum()
    }

    pub fn verdict(&self, store: &str) -> Result<(), Error> {
        match self.repeat.get() {
            Some(repeat) => Err(Error::new(ErrorKind::InvalidData, format!("{store}: {repeat}"))),
            None => Ok(()),
        }
    }

    fn record(&self, key: &Key, ledger: &Ledger, range: Range<i64>) {
        if let Err(repeat) = ledger.record(range) {
            let _ = self.repeat.set(format!("{repeat} for key {key:?}"));
        }
    }

    fn ledgers(&self, key: &Key) -> Arc<Ledgers> {
        let mut keys = self.keys.lock().unwrap_or_else(PoisonError::into_inner);
        Arc::clone(keys.entry(key.clone()).or_default())
    }
}

/// One caller's IDs on their way to the checker. A run of them costs one comparison each.
pub(crate) struct Trail {
    checker: Arc<Checker>,
    key: Key,
    run: Range<i64>,
}

impl Trail {
    pub fn new(checker: &Arc<Checker>, key: &Key) -> Self {
        Self { checker: Arc::clone(checker), key: key.clone(), run: 0..0 }
    }

    #[inline]
    pub fn push(&mut self, id: i64) {
        if id != self.run.end {
            self.restart_at(id);
        }
        self.run.end = id + 1;
    }

    #[cold]
    fn restart_at(&mut self, id: i64) {
        self.checker.issued(&self.key, std::mem::replace(&mut self.run, id..id));
    }
}

impl Drop for Trail {
    fn drop(&mut self) {
        self.restart_at(0);
    }
}

#[test]
fn an_id_that_comes_twice_is_caught_within_and_across_trails() {
    let key = Key::new("k").unwrap();
    for (trails, repeated) in [
        (&[&[1, 2, 5][..], &[3, 4, 6]][..], None),
        (&[&[1, 2, 2, 3]], Some("ID 2 ")),
        (&[&[1, 2, 3], &[7, 3]], Some("ID 3 ")),
    ] {
        let checker = Arc::default();
        for ids in trails {
            let mut trail = Trail::new(&checker, &key);
            for id in *ids {
                trail.push(*id);
            }
        }
        match repeated {
            Some(text) => assert!(checker.verdict("s").unwrap_err().to_string().contains(text)),
            None => assert!(checker.verdict("s").is_ok()),
        }
    }
}
