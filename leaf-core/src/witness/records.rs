//! What a pair remembers of its keys. Forgetting any of it repeats no ID.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::Key;

const MAX_CONFIRMED_KEYS: usize = 50_000;

/// Where this process last left the witness, for recent keys.
///
/// Only a witness below that has certainly lost writes. One that is merely below the primary may be
/// new, or may have been passed by a process that has no witness yet.
#[derive(Default)]
pub(super) struct Confirmed(Mutex<HashMap<Key, i64>>);

impl Confirmed {
    /// 0 for a key that is not remembered.
    pub fn get(&self, key: &Key) -> i64 {
        lock(&self.0).get(key).copied().unwrap_or(0)
    }

    pub fn set(&self, key: &Key, next_id: i64) {
        let mut by_key = lock(&self.0);
        if by_key.len() >= MAX_CONFIRMED_KEYS {
            by_key.clear();
        }
        by_key.insert(key.clone(), next_id);
    }

    /// Whether the witness has ever granted a range, which the primary itself could not have.
    pub fn has_any(&self) -> bool {
        !lock(&self.0).is_empty()
    }
}

/// The ranges that the primary granted, and that the witness then failed to answer for.
#[derive(Default)]
pub(super) struct Unanswered(Mutex<HashMap<Key, Range<i64>>>);

impl Unanswered {
    pub fn get(&self, key: &Key) -> Option<Range<i64>> {
        lock(&self.0).get(key).cloned()
    }

    pub fn remove(&self, key: &Key) {
        let mut by_key = lock(&self.0);
        by_key.remove(key);
        if by_key.is_empty() {
            by_key.shrink_to_fit();
        }
    }

    /// Notes the range when the guard is dropped, which covers a call that is cancelled too.
    pub fn note_if_dropped<'a>(&'a self, key: &'a Key, range: Range<i64>) -> Pending<'a> {
        Pending { unanswered: self, key, range: Some(range) }
    }
}

pub(super) struct Pending<'a> {
    unanswered: &'a Unanswered,
    key: &'a Key,
    range: Option<Range<i64>>,
}

impl Pending<'_> {
    pub fn forget(mut self) {
        self.range = None;
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if let Some(range) = self.range.take() {
            lock(&self.unanswered.0).insert(self.key.clone(), range);
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
