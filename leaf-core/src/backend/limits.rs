const MAX_CALLS: usize = 10_000;
const MAX_BATCH_KEYS: usize = 10_000;

/// How much an allocator may ask of a store at once.
///
/// The default suits a store with no batch methods of its own: 32 calls at a time, each for one
/// key, and cut off by the allocator if it hangs.
///
/// ```
/// # use leaf_core::backend::Limits;
/// let limits = Limits::default().with_max_calls(6).with_max_batch_keys(500).with_own_timeout();
/// assert_eq!((limits.max_calls(), limits.max_batch_keys(), limits.has_own_timeout()), (6, 500, true));
/// ```
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Limits {
    calls: usize,
    batch_keys: usize,
    has_own_timeout: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self { calls: 32, batch_keys: 1, has_own_timeout: false }
    }
}

impl Limits {
    /// Sets the most calls in flight, kept from 1 to 10,000. More than the store has connections
    /// would queue inside it, with their deadlines running.
    #[must_use]
    pub fn with_max_calls(self, calls: usize) -> Self {
        Self { calls: calls.clamp(1, MAX_CALLS), ..self }
    }

    /// Sets the most keys that the allocator puts in one batch, kept from 1 to 10,000.
    #[must_use]
    pub fn with_max_batch_keys(self, keys: usize) -> Self {
        Self { batch_keys: keys.clamp(1, MAX_BATCH_KEYS), ..self }
    }

    /// Promises that every call ends by itself, so that the allocator never cuts one off.
    #[must_use]
    pub fn with_own_timeout(self) -> Self {
        Self { has_own_timeout: true, ..self }
    }

    /// The most calls in flight.
    pub fn max_calls(&self) -> usize {
        self.calls
    }

    /// The most keys that the allocator puts in one batch.
    pub fn max_batch_keys(&self) -> usize {
        self.batch_keys
    }

    /// Whether every call ends by itself.
    pub fn has_own_timeout(&self) -> bool {
        self.has_own_timeout
    }
}
