use std::time::Duration;

/// The part of a store's timeout that one wait inside a call may take.
///
/// ```
/// # use std::time::Duration;
/// # use leaf_driver::TimeShare;
/// assert_eq!(TimeShare::ONE_HOST.of(Duration::from_secs(3)), Duration::from_secs(1));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct TimeShare {
    parts: u32,
    whole: u32,
}

impl TimeShare {
    /// Trying a statement again. It stops in time for the caller to hear of the lock that it met,
    /// and not of a timeout.
    pub const RETRIES: Self = Self::new(9, 10);
    /// A limit that the server or the driver applies. It must give up before we do, because it
    /// can name the cause, and because a server goes on waiting after its client has gone.
    pub const SERVER: Self = Self::new(4, 5);
    /// A write's wait for replicas. It ends before [`SERVER`](Self::SERVER) does, so that a
    /// missing majority is not taken for a dead host.
    pub const REPLICAS: Self = Self::new(3, 4);
    /// Scanning for one page of a listing, which leaves time to read what was found.
    pub const SCAN: Self = Self::new(2, 3);
    /// A commit's wait for readers, which leaves time to roll back and try again.
    pub const COMMIT: Self = Self::new(1, 2);
    /// One host or connection that may be silent, which leaves time for two more.
    pub const ONE_HOST: Self = Self::new(1, 3);
    /// A batch that may have met a locked key, which leaves time for the keys after it.
    pub const BATCH: Self = Self::new(1, 3);
    /// An audit's question to another server, which must not hold up the call that is connecting.
    pub const AUDIT: Self = Self::new(1, 10);
    /// The rest of a batch that has met a locked key, and may meet many more.
    pub const BATCH_AFTER_A_LOCK: Self = Self::new(1, 30);

    const fn new(parts: u32, whole: u32) -> Self {
        Self { parts, whole }
    }

    /// This share of `timeout`.
    pub fn of(self, timeout: Duration) -> Duration {
        timeout.saturating_mul(self.parts) / self.whole
    }
}
