use std::{fmt, sync::Arc, time::Duration};

use tokio::runtime::Handle;

use super::registry::OnClose;
use crate::{
    Allocator, Options, Policy, Result,
    backend::SegmentStore,
    buffer::{Settings, check_time_limit},
};

/// Sets the defaults for an [`Allocator`]'s keys.
///
/// ```
/// # use leaf_core::*;
/// let builder = Allocator::builder(MemoryStore::new());
/// let for_an_int_column = builder.policy(Policy::fixed(100)).ceiling(i32::MAX.into()).build()?;
/// assert!(for_an_int_column.stats().is_empty());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct AllocatorBuilder {
    store: Arc<dyn SegmentStore>,
    defaults: Options,
    setup: Setup,
}

/// The settings that are not a key's own.
#[derive(Default)]
pub(super) struct Setup {
    pub close_idle_after: Option<Duration>,
    pub runtime: Option<Handle>,
    pub on_idle_close: Option<OnClose>,
}

impl Allocator {
    /// Starts an allocator with other defaults for its keys.
    pub fn builder(store: impl SegmentStore) -> AllocatorBuilder {
        AllocatorBuilder {
            store: Arc::new(store),
            defaults: Options::default(),
            setup: Setup::default(),
        }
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

    /// [Closes](Allocator::close) keys that nobody has used or held for this long, from a
    /// millisecond to a year. By default keys stay open.
    ///
    /// A key stays open all the same if it has stopped, or has a ceiling or floor of its own that
    /// is not [given at every open](Options::given_at_every_open).
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use leaf_core::{Allocator, MemoryStore, NewKey};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> leaf_core::Result<()> {
    /// let hour = Duration::from_secs(3600);
    /// let allocator = Allocator::builder(MemoryStore::new()).close_idle_after(hour).build()?;
    /// allocator.sequence_or_create("tenant-7", NewKey::default()).await?.next_id().await?;
    /// tokio::time::sleep(2 * hour).await;
    /// assert!(allocator.opened("tenant-7").is_none());
    /// # Ok(()) }
    /// ```
    pub fn close_idle_after(mut self, time: Duration) -> Self {
        self.setup.close_idle_after = Some(time);
        self
    }

    /// Checks a time for [`close_idle_after`](Self::close_idle_after), as `build` will.
    ///
    /// # Errors
    /// `InvalidInput` unless it is from a millisecond to a year.
    #[doc(hidden)]
    pub fn check_idle_time(time: Duration) -> Result<()> {
        check_time_limit("the idle time", time)
    }

    /// Runs all refills on this runtime, whichever runtime or executor opens a key. It needs its
    /// timer on, and I/O too for a store on a server.
    ///
    /// ```
    /// # use leaf_core::{Allocator, MemoryStore, NewKey};
    /// let lasting = tokio::runtime::Runtime::new()?;
    /// let builder = Allocator::builder(MemoryStore::new());
    /// let allocator = builder.runtime(lasting.handle().clone()).build()?;
    /// let brief = tokio::runtime::Runtime::new()?;
    /// let orders = brief.block_on(allocator.sequence_or_create("orders", NewKey::default()))?;
    /// drop(brief);
    /// assert_eq!(orders.blocking_next_ids(5000)?.len(), 5000);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn runtime(mut self, runtime: Handle) -> Self {
        self.setup.runtime = Some(runtime);
        self
    }

    /// Has `forget` called with each key that is closed as idle, before it can be opened again.
    pub(crate) fn on_idle_close(mut self, forget: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.setup.on_idle_close = Some(Box::new(forget));
        self
    }

    pub(crate) fn defaults(self, defaults: Options) -> Self {
        Self { defaults, ..self }
    }

    /// Makes the allocator.
    ///
    /// # Errors
    /// `InvalidInput`, naming the option that is out of range.
    pub fn build(self) -> Result<Allocator> {
        let defaults = self.defaults.over(Settings::default())?;
        if let Some(time) = self.setup.close_idle_after {
            Self::check_idle_time(time)?;
        }
        Ok(Allocator::with_settings(self.store, defaults, self.setup))
    }
}

impl fmt::Debug for AllocatorBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AllocatorBuilder").field("defaults", &self.defaults).finish_non_exhaustive()
    }
}
