//! Where the time, the worker and the sequence are in an ID. Times are milliseconds since 1970.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use leaf_core::{Error, Result};

const ID_BITS: u32 = 63;
const MAX_WORKER_BITS: u32 = 16;
/// 36 bits of milliseconds last two years.
const MIN_TIME_BITS: u32 = 36;
/// More would not fit in the times that this crate works with.
const MAX_TIME_BITS: u32 = 52;
/// In the year 2248.
const MAX_EPOCH: i64 = (1 << 43) - 1;
/// Each width has this many bits of the recorded number.
const BITS_OF_A_WIDTH: u32 = 6;

/// From the top of an ID: a zero bit, the milliseconds since the epoch, the worker, and a sequence
/// within the millisecond. The default is Twitter's and Meituan's, with 10 bits of worker and 12 of sequence.
///
/// ```
/// let parts = leaf_snowflake::Layout::default().parse(1_256_557_484_213_448_722)?;
/// assert_eq!((parts.unix_millis(), parts.worker(), parts.sequence()), (1_588_421_624_602, 619, 18));
/// # Ok::<(), leaf_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Layout {
    epoch: i64,
    worker_bits: u32,
    sequence_bits: u32,
}

/// What an ID says. [`Layout`] has an example.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Parts {
    unix_millis: i64,
    worker: u32,
    sequence: i64,
}

impl Default for Layout {
    fn default() -> Self {
        Self { epoch: 1_288_834_974_657, worker_bits: 10, sequence_bits: 12 }
    }
}

impl Layout {
    /// A layout whose epoch is in milliseconds since 1970.
    ///
    /// # Errors
    /// `InvalidInput` unless the worker has 1 to 16 bits, the sequence has one or more, and 36 to 52
    /// are left for the time.
    pub fn new(epoch_millis: i64, worker_bits: u32, sequence_bits: u32) -> Result<Self> {
        let time_bits = ID_BITS.saturating_sub(worker_bits.saturating_add(sequence_bits));
        if !(1..=MAX_WORKER_BITS).contains(&worker_bits)
            || sequence_bits == 0
            || !(MIN_TIME_BITS..=MAX_TIME_BITS).contains(&time_bits)
        {
            return Err(Error::invalid(format!(
                "{worker_bits} bits of worker and {sequence_bits} of sequence cannot work: the worker \
                 takes 1 to {MAX_WORKER_BITS}, the sequence 1 or more, and the two together {} to {}",
                ID_BITS - MAX_TIME_BITS,
                ID_BITS - MIN_TIME_BITS
            )));
        }
        if !(0..=MAX_EPOCH).contains(&epoch_millis) {
            return Err(Error::invalid(format!(
                "the epoch is in milliseconds since 1970, not {epoch_millis}"
            )));
        }
        Ok(Self { epoch: epoch_millis, worker_bits, sequence_bits })
    }

    /// The layout that a generator's key `NAME~snowflake` records, given that key's next ID.
    #[doc(hidden)]
    pub fn from_record(record: i64) -> Option<Self> {
        let width =
            |place: u32| (record >> (place * BITS_OF_A_WIDTH)) as u32 % (1 << BITS_OF_A_WIDTH);
        Self::new(record >> (2 * BITS_OF_A_WIDTH), width(1), width(0)).ok()
    }

    /// The epoch, in milliseconds since 1970.
    pub fn epoch_millis(&self) -> i64 {
        self.epoch
    }

    /// The width of the worker.
    pub fn worker_bits(&self) -> u32 {
        self.worker_bits
    }

    /// The width of the sequence.
    pub fn sequence_bits(&self) -> u32 {
        self.sequence_bits
    }

    /// When the time's bits are used up.
    pub fn runs_out_at(&self) -> SystemTime {
        time_of(self.end())
    }

    /// Takes an ID apart.
    ///
    /// # Errors
    /// `InvalidInput` for a negative number.
    pub fn parse(&self, id: i64) -> Result<Parts> {
        if id < 0 {
            return Err(Error::invalid(format!("{id} is no Snowflake ID, since it is negative")));
        }
        let worker = (id >> self.sequence_bits) as u32 & self.last_worker();
        Ok(Parts {
            unix_millis: self.millisecond_of(id),
            worker,
            sequence: id & self.last_sequence(),
        })
    }

    /// It is stored, so it can never change.
    pub(crate) fn record(&self) -> i64 {
        let with_workers = self.epoch << BITS_OF_A_WIDTH | i64::from(self.worker_bits);
        with_workers << BITS_OF_A_WIDTH | i64::from(self.sequence_bits)
    }

    /// The first millisecond that is not used. The very last is left out, since it has `i64::MAX`.
    pub(crate) fn end(&self) -> i64 {
        self.millisecond_of(i64::MAX)
    }

    pub(crate) fn last_worker(&self) -> u32 {
        (1 << self.worker_bits) - 1
    }

    #[inline]
    pub(crate) fn last_sequence(&self) -> i64 {
        (1 << self.sequence_bits) - 1
    }

    #[inline]
    pub(crate) fn millisecond_of(&self, id: i64) -> i64 {
        (id >> (self.worker_bits + self.sequence_bits)) + self.epoch
    }

    pub(crate) fn id(&self, millisecond: i64, worker: u32, sequence: i64) -> i64 {
        ((millisecond - self.epoch) << self.worker_bits | i64::from(worker)) << self.sequence_bits
            | sequence
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { epoch, worker_bits, sequence_bits } = self;
        write!(f, "the epoch {epoch}, {worker_bits} bits of worker and {sequence_bits} of sequence")
    }
}

impl Parts {
    /// When the ID was made, by the clock of its process.
    pub fn time(&self) -> SystemTime {
        time_of(self.unix_millis)
    }

    /// The same, in milliseconds since 1970.
    pub fn unix_millis(&self) -> i64 {
        self.unix_millis
    }

    /// The worker that the process held.
    pub fn worker(&self) -> u32 {
        self.worker
    }

    /// Its place within the millisecond.
    pub fn sequence(&self) -> i64 {
        self.sequence
    }
}

fn time_of(unix_millis: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(unix_millis.unsigned_abs())
}
