use std::{
    fmt,
    sync::{Mutex, OnceLock, PoisonError},
};

use crate::{Result, backend::ProcessBound};

/// A value that each forked descendant makes again for itself, for a blocking wrapper that has
/// locks or tasks of its own. A child never drops the value that it inherited.
///
/// ```
/// let pid = leaf_core::blocking::PerProcess::new(std::process::id());
/// assert_eq!(*pid.get_or_make(|_parents| Ok(std::process::id()))?, std::process::id());
/// assert!(pid.get().is_some());
/// # Ok::<(), leaf_core::Error>(())
/// ```
pub struct PerProcess<T> {
    here: ProcessBound<Slot<T>>,
    /// An inherited lock may be held for good, so a child adds a link with a lock of its own.
    in_child: OnceLock<Box<Self>>,
}

struct Slot<T> {
    value: OnceLock<T>,
    /// Lets one thread make the value for all.
    making: Mutex<()>,
}

impl<T> PerProcess<T> {
    /// Starts with this process's value.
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

    /// This process's value. If it has none, `make` is given that of the nearest ancestor.
    ///
    /// # Errors
    /// That of `make`, which the next call tries again.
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
        let mut link = self;
        let mut inherited: Option<&T> = None;
        loop {
            if let Some(slot) = link.here.if_ours() {
                return (slot, inherited);
            }
            inherited = link.here.inherited().and_then(|slot| slot.value.get()).or(inherited);
            link = link.in_child.get_or_init(|| Box::new(Self::holding(OnceLock::new())));
        }
    }
}

impl<T> fmt::Debug for PerProcess<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PerProcess").finish_non_exhaustive()
    }
}
