use std::sync::{Mutex, OnceLock, PoisonError};

use crate::{Result, backend::ProcessBound};

/// A value that each forked descendant makes again for itself.
///
/// An inherited lock may be held for good, so a child adds a link with a lock of its own.
pub(super) struct PerProcess<T> {
    here: ProcessBound<Slot<T>>,
    in_child: OnceLock<Box<Self>>,
}

struct Slot<T> {
    value: OnceLock<T>,
    /// Lets one thread make the value for all.
    making: Mutex<()>,
}

impl<T> PerProcess<T> {
    pub fn new(value: T) -> Self {
        Self::holding(value.into())
    }

    fn holding(value: OnceLock<T>) -> Self {
        let here = ProcessBound::new(Slot { value, making: Mutex::default() });
        Self { here, in_child: OnceLock::new() }
    }

    /// This process's value, if it has made one.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        self.own_slot().0.value.get()
    }

    /// `make` is given the value of the nearest ancestor that had one.
    #[inline]
    pub fn get_or_make(&self, make: impl FnOnce(Option<&T>) -> Result<T>) -> Result<&T> {
        let (slot, inherited) = self.own_slot();
        if let Some(value) = slot.value.get() {
            return Ok(value);
        }
        let _only_one = slot.making.lock().unwrap_or_else(PoisonError::into_inner);
        match slot.value.get() {
            Some(value) => Ok(value),
            None => make(inherited).map(|value| slot.value.get_or_init(|| value)),
        }
    }

    #[inline]
    fn own_slot(&self) -> (&Slot<T>, Option<&T>) {
        let (mut link, mut inherited): (&Self, Option<&T>) = (self, None);
        loop {
            if let Some(slot) = link.here.if_ours() {
                return (slot, inherited);
            }
            inherited = link.here.inherited().and_then(|slot| slot.value.get()).or(inherited);
            link = link.in_child.get_or_init(|| Box::new(Self::holding(OnceLock::new())));
        }
    }
}
