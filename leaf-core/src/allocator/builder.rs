use std::{fmt, sync::Arc, time::Duration};

use crate::{Allocator, Options, Policy, Result, backend::SegmentStore, buffer::Settings};

/// Sets the defaults for an [`Allocator`]'s keys.
#[must_use]
pub struct AllocatorBuilder {
    store: Arc<dyn SegmentStore>,
    defaults: Options,
}

impl Allocator {
    /// Starts an allocator with other defaults for its keys.
    pub fn builder(store: impl SegmentStore) -> AllocatorBuilder {
        AllocatorBuilder { store: Arc::new(store), defaults: Options::default() }
    }
}

impl AllocatorBuilder {
    /// See [`Options::policy`].
    pub fn policy(self, policy: Policy) -> Self {
        Self { defaults: self.defaults.policy(policy), ..self }
    }

    /// See [`Options::timeout`].
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { defaults: self.defaults.timeout(timeout), ..self }
    }

    /// See [`Options::ceiling`].
    pub fn ceiling(self, ceiling: i64) -> Self {
        Self { defaults: self.defaults.ceiling(ceiling), ..self }
    }

    /// See [`Options::floor`].
    pub fn floor(self, floor: i64) -> Self {
        Self { defaults: self.defaults.floor(floor), ..self }
    }

    /// Makes the allocator.
    ///
    /// # Errors
    /// `InvalidInput`, naming the option that is out of range.
    pub fn build(self) -> Result<Allocator> {
        Ok(Allocator::with_settings(self.store, self.defaults.over(Settings::default())?))
    }
}

impl fmt::Debug for AllocatorBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AllocatorBuilder").field("defaults", &self.defaults).finish_non_exhaustive()
    }
}
