use std::{
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use crate::{Error, ErrorKind, MAX_ID, Result, Sequence, key::check_up_to};

/// 2025-01-01T00:00:00Z.
const DEFAULT_EPOCH: Duration = Duration::from_secs(1_735_689_600);
const ID_BITS: u32 = 63;

/// The latest system time seen, shared so that a new wrapper cannot start behind an old one.
static LATEST_SYSTEM_MILLIS: LazyLock<Arc<AtomicU64>> = LazyLock::new(Arc::default);

/// How a [`TimeOrdered`] ID is laid out. It must stay the same for the whole life of a key.
///
/// The default is 31 bits of seconds since 2025-01-01 UTC, above 32 bits of counter.
///
/// ```
/// # use {leaf_core::TimeFormat, std::time::{Duration, UNIX_EPOCH}};
/// let format = TimeFormat::new(UNIX_EPOCH, Duration::from_secs(60), 20)?;
/// assert_eq!(format.decode(2 << 20 | 7)?, (UNIX_EPOCH + Duration::from_secs(120), 7));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct TimeFormat {
    epoch_millis: u64,
    tick_millis: u64,
    counter_bits: u32,
}

impl Default for TimeFormat {
    fn default() -> Self {
        Self { epoch_millis: DEFAULT_EPOCH.as_secs() * 1000, tick_millis: 1000, counter_bits: 32 }
    }
}

impl TimeFormat {
    /// Counts ticks from `epoch` in the bits above `counter_bits`, 63 in all.
    ///
    /// # Errors
    /// `InvalidInput` unless the epoch is in 1970 or later, the tick is a whole number of
    /// milliseconds above zero, and the counter has 1 to 62 bits.
    pub fn new(epoch: SystemTime, tick: Duration, counter_bits: u32) -> Result<Self> {
        check_up_to("the counter's bits", counter_bits, ID_BITS - 1)?;
        let epoch_millis = unix_millis(epoch)
            .ok_or_else(|| Error::invalid("the epoch must be in 1970 or later"))?;
        match u64::try_from(tick.as_millis()) {
            Ok(tick_millis @ 1..) if Duration::from_millis(tick_millis) == tick => {
                Ok(Self { epoch_millis, tick_millis, counter_bits })
            }
            _ => Err(Error::invalid(format!(
                "the tick must be a whole number of milliseconds above zero, not {tick:?}"
            ))),
        }
    }

    /// The highest counter value that fits. Give it as the key's ceiling to see the room left.
    pub fn ceiling(&self) -> i64 {
        (1 << self.counter_bits) - 1
    }

    /// Splits an ID into the start of its tick and its counter value.
    ///
    /// # Errors
    /// `InvalidInput` if this format cannot have made the ID.
    pub fn decode(&self, id: i64) -> Result<(SystemTime, i64)> {
        let counter = id & self.ceiling();
        u64::try_from(id >> self.counter_bits)
            .ok()
            .and_then(|ticks| ticks.checked_mul(self.tick_millis)?.checked_add(self.epoch_millis))
            .and_then(|millis| UNIX_EPOCH.checked_add(Duration::from_millis(millis)))
            .filter(|_| counter > 0)
            .map(|time| (time, counter))
            .ok_or_else(|| Error::invalid(format!("{id} is not an ID in this time format")))
    }

    fn encode(&self, unix_millis: u64, counter: i64) -> Result<i64> {
        let full = |part: String| {
            Error::new(ErrorKind::Exhausted, format!("{part}: start a key with a wider format"))
        };
        if counter > self.ceiling() {
            return Err(full(format!("counter {counter} overflows {} bits", self.counter_bits)));
        }
        let since_epoch = unix_millis
            .checked_sub(self.epoch_millis)
            .ok_or_else(|| Error::invalid("the clock is before the format's epoch: check both"))?;
        let ticks = u128::from(since_epoch / self.tick_millis);
        match i64::try_from(ticks << self.counter_bits).map(|high| high | counter) {
            Ok(id @ ..=MAX_ID) => Ok(id),
            _ => Err(full(format!("the time overflows {} bits", ID_BITS - self.counter_bits))),
        }
    }
}

/// IDs that sort by time across processes: a timestamp above the whole counter value.
///
/// The counter alone makes them unique, so a wrong clock cannot repeat one. Within a process they
/// keep rising when the clock steps back.
///
/// ```
/// # use leaf_core::{Allocator, MemoryStore, NewKey, TimeFormat, TimeOrdered};
/// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
/// # let allocator = Allocator::new(MemoryStore::new());
/// let format = TimeFormat::default();
/// let posts = allocator.sequence_or_create("posts", NewKey::default()).await?;
/// let id = TimeOrdered::new(posts, format).next_id().await?;
/// let (_time, counter) = format.decode(id)?;
/// assert_eq!(counter, 1);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct TimeOrdered {
    sequence: Sequence,
    stamper: Stamper,
}

/// Puts a time that never falls above a counter value.
#[derive(Clone, Debug)]
pub(crate) struct Stamper {
    format: TimeFormat,
    clock: fn() -> SystemTime,
    latest_millis: Arc<AtomicU64>,
}

impl Stamper {
    pub fn new(format: TimeFormat) -> Self {
        Self { format, clock: SystemTime::now, latest_millis: Arc::clone(&LATEST_SYSTEM_MILLIS) }
    }

    pub fn with_clock(self, clock: fn() -> SystemTime) -> Self {
        Self { clock, latest_millis: Arc::default(), ..self }
    }

    pub fn stamp(&self, counter: i64) -> Result<i64> {
        let now = unix_millis((self.clock)()).unwrap_or(0);
        let latest = self.latest_millis.fetch_max(now, Relaxed).max(now);
        self.format.encode(latest, counter)
    }
}

impl TimeOrdered {
    /// Stamps the IDs of `sequence` with the system clock.
    pub fn new(sequence: Sequence, format: TimeFormat) -> Self {
        Self { sequence, stamper: Stamper::new(format) }
    }

    /// Uses another clock. IDs then rise within this wrapper and its clones.
    #[must_use]
    pub fn with_clock(self, clock: fn() -> SystemTime) -> Self {
        Self { stamper: self.stamper.with_clock(clock), ..self }
    }

    /// Issues the next ID. Cancelling at worst leaves a gap.
    ///
    /// # Errors
    /// `Exhausted` if the counter or the time overflows its bits, `InvalidInput` if the clock is
    /// before the epoch, or as [`Sequence::next_id`].
    pub async fn next_id(&self) -> Result<i64> {
        self.stamper.stamp(self.sequence.next_id().await?)
    }
}

fn unix_millis(time: SystemTime) -> Option<u64> {
    time.duration_since(UNIX_EPOCH).ok()?.as_millis().try_into().ok()
}
