use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use leaf_core::Key;

const MAX_KEYS: usize = 250_000;

/// What a store last saw of each key: a guess that saves work when it is right. When full, it
/// forgets everything.
///
/// ```
/// let (steps, key) = (leaf_driver::Memo::<i64>::default(), "orders".parse()?);
/// steps.set(&key, Some(1000));
/// assert_eq!(steps.get(&key), Some(1000));
/// # Ok::<(), leaf_core::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Memo<T>(Mutex<HashMap<Key, T>>);

impl<T: Clone> Memo<T> {
    /// What was last set for the key, unless it has been forgotten.
    pub fn get(&self, key: &Key) -> Option<T> {
        self.lock().get(key).cloned()
    }

    /// Remembers `seen`. `None` is for a key that the store does not have, which then keeps no memory.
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
