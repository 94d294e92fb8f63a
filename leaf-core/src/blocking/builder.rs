use std::{fmt, sync::Arc, time::Duration};

use futures_util::future::LocalBoxFuture;

use super::{Allocator, engine::Connect};
use crate::{Options, Policy, Result, backend::SegmentStore};

type MakeStore = dyn Fn() -> LocalBoxFuture<'static, Result<crate::AllocatorBuilder>> + Send + Sync;

/// Sets the defaults for a blocking [`Allocator`]'s keys.
///
/// ```
/// # use leaf_core::{MemoryStore, NewKey, Policy, blocking};
/// let builder = blocking::Allocator::builder(async || Ok(MemoryStore::new()));
/// let allocator = builder.policy(Policy::fixed(50)).ceiling(99).connect()?;
/// assert!(allocator.sequence_or_create("seats", NewKey::default())?.next_ids(100).is_err());
/// # Ok::<(), leaf_core::Error>(())
/// ```
#[must_use]
pub struct AllocatorBuilder {
    make_store: Box<MakeStore>,
    defaults: Options,
    close_idle_after: Option<Duration>,
}

impl Allocator {
    /// Starts an allocator with other defaults for its keys. See [`connect`](Self::connect).
    pub fn builder<S, F>(
        make_store: impl FnOnce() -> F + Clone + Send + Sync + 'static,
    ) -> AllocatorBuilder
    where
        S: SegmentStore,
        F: Future<Output = Result<S>> + 'static,
    {
        let make_store: Box<MakeStore> = Box::new(move || {
            let store = make_store.clone()();
            Box::pin(async { store.await.map(crate::Allocator::builder) })
        });
        AllocatorBuilder { make_store, defaults: Options::default(), close_idle_after: None }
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

    /// See [the async builder's](crate::AllocatorBuilder::close_idle_after).
    pub fn close_idle_after(self, time: Duration) -> Self {
        Self { close_idle_after: Some(time), ..self }
    }

    /// Starts the allocator's thread, and waits until the store is connected.
    ///
    /// # Errors
    /// The store's, or `InvalidInput`, naming the option that is out of range.
    pub fn connect(self) -> Result<Allocator> {
        let Self { make_store, defaults, close_idle_after } = self;
        let connect: Connect = Arc::new(move || {
            let builder = make_store();
            Box::pin(async move {
                let builder = builder.await?.defaults(defaults);
                Ok(match close_idle_after {
                    Some(time) => builder.close_idle_after(time),
                    None => builder,
                })
            })
        });
        Allocator::start(connect)
    }
}

impl fmt::Debug for AllocatorBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AllocatorBuilder").field("defaults", &self.defaults).finish_non_exhaustive()
    }
}
