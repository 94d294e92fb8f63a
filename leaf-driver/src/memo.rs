use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use leaf_core::Key;

const KEYS_PER_GENERATION: usize = 25_000;

/// What a store last saw of each key: a guess that saves work when it is right. It keeps the
/// 25,000 keys that were set last, and never more than twice that.
///
/// ```
/// let steps = leaf_driver::Memo::<i64>::default();
/// let key = "orders".parse()?;
/// steps.set(&key, Some(1000));
/// assert_eq!(steps.get(&key), Some(1000));
/// # Ok::<(), leaf_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Memo<T>(Mutex<Generations<T>>);

#[derive(Debug)]
struct Generations<T> {
    newer: HashMap<Key, T>,
    older: HashMap<Key, T>,
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::new(Generations { newer: HashMap::new(), older: HashMap::new() }))
    }
}

impl<T: Clone> Memo<T> {
    /// What was last set for the key, unless it has been forgotten.
    pub fn get(&self, key: &Key) -> Option<T> {
        let all = self.lock();
        all.newer.get(key).or_else(|| all.older.get(key)).cloned()
    }

    /// Remembers `seen`. `None` forgets the key.
    pub fn set(&self, key: &Key, seen: Option<T>) {
        let mut all = self.lock();
        if all.newer.len() >= KEYS_PER_GENERATION {
            all.older = std::mem::take(&mut all.newer);
        }
        all.older.remove(key);
        match seen {
            Some(seen) => all.newer.insert(key.clone(), seen),
            None => all.newer.remove(key),
        };
    }

    fn lock(&self) -> MutexGuard<'_, Generations<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
