//! The keys that are open or being opened, by name.

use std::{
    collections::{HashMap, hash_map},
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use crate::{Key, Result, Sequence};

type Entries = HashMap<Key, Entry>;
pub(super) type OnClose = Box<dyn Fn(&str) + Send + Sync>;

pub(super) struct Registry {
    entries: RwLock<Entries>,
    on_idle_close: Option<OnClose>,
}

struct Entry {
    sequence: Sequence,
    stage: Stage,
    /// Calls now opening the key. The last to fail removes an entry that got nowhere.
    openers: u32,
}

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Stage {
    Opening,
    /// Only `reserve` has used the key, so nothing is buffered.
    Reserved,
    Open,
}

/// One call's hold on a key's entry, which lets racing opens share a buffer.
pub(super) struct Opener<'a> {
    registry: &'a Registry,
    pub sequence: Sequence,
}

impl Registry {
    pub fn new(on_idle_close: Option<OnClose>) -> Self {
        Self { entries: RwLock::default(), on_idle_close }
    }

    pub fn find(&self, key: &str, least: Stage) -> Option<Sequence> {
        let entries = self.read();
        entries.get(key).filter(|entry| entry.stage >= least).map(|entry| entry.sequence.clone())
    }

    /// Every key that has got past opening.
    pub fn all(&self) -> Vec<Sequence> {
        let entries = self.read();
        let open = entries.values().filter(|entry| entry.stage > Stage::Opening);
        open.map(|entry| entry.sequence.clone()).collect()
    }

    /// Takes hold of the key's entry, which `start` fills if there is none.
    pub fn enter(
        &self,
        key: Key,
        start: impl FnOnce(Key) -> Result<Sequence>,
    ) -> Result<Opener<'_>> {
        let mut entries = self.write();
        let entry = match entries.entry(key) {
            hash_map::Entry::Occupied(entry) => entry.into_mut(),
            hash_map::Entry::Vacant(place) => {
                let sequence = start(place.key().clone())?;
                place.insert(Entry { sequence, stage: Stage::Opening, openers: 0 })
            }
        };
        entry.openers += 1;
        Ok(Opener { registry: self, sequence: entry.sequence.clone() })
    }

    /// Forgets a key, and says whether it was open.
    pub fn close(&self, key: &str) -> bool {
        let mut entries = self.write();
        // One that is still opening has nothing to forget, and its callers must end up sharing it.
        entries.get(key).is_some_and(|entry| entry.stage > Stage::Opening)
            && remove(&mut entries, key).is_some()
    }

    /// Whether there are handles beside this one and the registry's own.
    pub fn is_held(sequence: &Sequence) -> bool {
        Arc::strong_count(&sequence.shared) > 2
    }

    /// Closes a key unless it is held or stopped, and says whether it did.
    pub fn close_if_unused(&self, sequence: &Sequence) -> bool {
        // Under this lock nobody can get a new handle.
        let mut entries = self.write();
        let is_unused = entry_of(&mut entries, sequence).is_some()
            && !Self::is_held(sequence)
            && !sequence.shared.buffer.is_stopped();
        if is_unused {
            remove(&mut entries, sequence.key().as_str());
            if let Some(on_idle_close) = &self.on_idle_close {
                on_idle_close(sequence.key().as_str());
            }
        }
        is_unused
    }

    fn read(&self) -> RwLockReadGuard<'_, Entries> {
        self.entries.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Entries> {
        self.entries.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The entry of this very sequence, and not of a later one with the same name.
fn entry_of<'a>(entries: &'a mut Entries, sequence: &Sequence) -> Option<&'a mut Entry> {
    let entry = entries.get_mut(sequence.key())?;
    Arc::ptr_eq(&entry.sequence.shared, &sequence.shared).then_some(entry)
}

fn remove(entries: &mut Entries, key: &str) -> Option<Entry> {
    let entry = entries.remove(key);
    // A burst of names must not leave the map large. Nor must names that come and go, whose
    // deleted slots make the map double once.
    if entries.capacity() / 4 > entries.len() {
        entries.shrink_to_fit();
    }
    entry
}

impl Opener<'_> {
    /// Keeps the entry, and says whether this call was the first to get it past opening.
    pub fn succeed(self, stage: Stage) -> (Sequence, bool) {
        let mut entries = self.registry.write();
        let before = entry_of(&mut entries, &self.sequence).map(|entry| {
            let reached = entry.stage.max(stage);
            std::mem::replace(&mut entry.stage, reached)
        });
        drop(entries);
        (self.sequence.clone(), before == Some(Stage::Opening))
    }
}

impl Drop for Opener<'_> {
    fn drop(&mut self) {
        let mut entries = self.registry.write();
        let Some(entry) = entry_of(&mut entries, &self.sequence) else { return };
        entry.openers -= 1;
        if entry.openers == 0 && entry.stage == Stage::Opening {
            remove(&mut entries, self.sequence.key().as_str());
        }
    }
}
