//! For this workspace's stores. It is no part of the stable API.

#![allow(missing_docs)]

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use crate::Key;

const MAX_KEYS: usize = 250_000;

/// What a store last saw of each key: a guess that saves work when it is right. When full, it
/// forgets everything.
#[derive(Debug, Default)]
pub struct Memo<T>(Mutex<HashMap<Key, T>>);

impl<T: Clone> Memo<T> {
    pub fn get(&self, key: &Key) -> Option<T> {
        self.lock().get(key).cloned()
    }

    /// `None` is for a key that the store does not have, which then keeps no memory.
    pub fn set(&self, key: &Key, seen: Option<T>) {
        let mut all = self.lock();
        if all.len() >= MAX_KEYS {
            all.clear();
        }
        match seen {
            Some(seen) => all.insert(key.clone(), seen),
            None => all.remove(key),
        };
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Key, T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
