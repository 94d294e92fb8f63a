//! A series that is open on an allocator.

mod counters;
mod keeper;
mod starting;

use std::{fmt, sync::Arc};

use jiff::civil::DateTime;
use leaf_core::{Allocator, Error, Ids, Result, Sequence, backend::History};

use self::{counters::Counters, keeper::Keeper};
use crate::{Series, calendar::Period, fingerprint};

const MAX_COUNT: u64 = 1_000_000;

/// Issues the numbers of a [`Series`]. Open it once, and keep it: clones are cheap.
///
/// No two calls give the same text for one tenant. Each tenant counts by itself, so two tenants
/// can have the same number. The counter of a new tenant or period is created on first use.
///
/// ```
/// # use leaf_core::{Allocator, MemoryStore};
/// # use leaf_numbers::{Numbers, Series};
/// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
/// # let allocator = Allocator::new(MemoryStore::new());
/// let series = Series::builder("tickets", "T-{n:4}").build()?;
/// assert!(Numbers::open(&allocator, &series).await.is_err());
/// let tickets = Numbers::open_or_create(&allocator, &series).await?;
/// assert_eq!(tickets.next().await?, "T-0001");
/// assert_eq!(tickets.next_for("acme").await?, "T-0001");
/// assert_eq!(tickets.next_many_for("acme", 2).await?, ["T-0002", "T-0003"]);
/// assert_eq!(tickets.series().parse("t-0003")?.counter(), 3);
/// assert!(tickets.close_tenant("acme") && !tickets.close_tenant("acme"));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Numbers {
    counters: Arc<Counters>,
    keeper: Keeper,
}

impl Numbers {
    /// Opens a series that the store has. Cancelling changes nothing.
    ///
    /// # Errors
    /// `UnknownKey` if the series was never created, `InvalidInput` if it was created with another
    /// restart, time zone, pattern or secret, or the store's failure.
    pub async fn open(allocator: &Allocator, series: &Series) -> Result<Self> {
        Self::start(allocator, series, false).await
    }

    /// Opens a series, creating it if the store does not have it. After a cancelled call, the
    /// next one completes the creation.
    ///
    /// # Errors
    /// As [`open`](Self::open).
    pub async fn open_or_create(allocator: &Allocator, series: &Series) -> Result<Self> {
        Self::start(allocator, series, true).await
    }

    /// Makes the next number of the current period at least `first`, for the series itself or for a
    /// tenant, as when it takes over from another system. It creates the series if need be, also
    /// in a store that has stopped. Numbers
    /// that processes have buffered are still issued. Cancelling is safe, and so is a repeat.
    ///
    /// ```
    /// # use leaf_core::{Allocator, MemoryStore};
    /// # use leaf_numbers::{Numbers, Restart, Series};
    /// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
    /// # let allocator = Allocator::new(MemoryStore::new());
    /// let series = Series::builder("inv", "INV{date:%y}-{n:4}").restart(Restart::Year).build()?;
    /// Numbers::start_at(&allocator, &series, None, 3047).await?;
    /// assert!(Numbers::open(&allocator, &series).await?.next().await?.ends_with("-3047"));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// `InvalidInput` if the width has no room for `first`, or as [`open`](Self::open).
    pub async fn start_at(
        allocator: &Allocator,
        series: &Series,
        tenant: Option<&str>,
        first: i64,
    ) -> Result<()> {
        let definition = &series.0;
        let key = definition.key(tenant, definition.period_at(definition.now())?)?;
        series.format(definition.now(), first)?;
        // A lost counter must be made again before the store is recovered, or a process may be first.
        let store = match allocator.queue().history().await? {
            History::Changed(_) => allocator.queue().ignoring_history(),
            _ => allocator.queue().clone(),
        };
        fingerprint::agree(&store, definition, true).await?;
        starting::record_width(&store, definition).await?;
        starting::start_at(&store, &key, first).await
    }

    pub(crate) async fn start(
        allocator: &Allocator,
        series: &Series,
        may_create: bool,
    ) -> Result<Self> {
        let store = allocator.queue();
        if may_create && !fingerprint::exists(store, &series.0).await? {
            starting::refuse_a_namesake(store, &series.0).await?;
        }
        fingerprint::agree(store, &series.0, may_create).await?;
        starting::record_width(store, &series.0).await?;
        let counters = Counters::new(allocator.clone(), series.clone());
        if may_create {
            counters.create_lasting().await?;
        }
        Ok(Self { counters: counters.into(), keeper: Keeper::default() })
    }

    /// Takes over the buffers of the same series, which was opened earlier on the same allocator
    /// with another width or policy. No caller then waits for the change.
    ///
    /// # Errors
    /// `InvalidInput` if the two have different names.
    #[doc(hidden)]
    pub fn take_over_from(&self, older: &Self) -> Result<()> {
        if self.series().name() != older.series().name() {
            return Err(Error::invalid("a series can take over only from one of the same name"));
        }
        self.keeper.start(&self.counters);
        self.counters.take_over_from(&older.counters)
    }

    /// The series, which parses numbers.
    pub fn series(&self) -> &Series {
        &self.counters.series
    }

    /// Issues the next number. Cancelling at worst leaves a gap.
    ///
    /// ```
    /// # use leaf_core::{Allocator, MemoryStore};
    /// # use leaf_numbers::{Numbers, Series};
    /// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
    /// # let allocator = Allocator::new(MemoryStore::new());
    /// let series = Series::builder("tickets", "T-{n:4}{check}").build()?;
    /// assert_eq!(Numbers::open_or_create(&allocator, &series).await?.next().await?, "T-00013");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// `Exhausted` once the period's counter has outgrown its width, or as [`Sequence::next_id`].
    pub async fn next(&self) -> Result<String> {
        self.issue(None).await
    }

    /// [`next`](Self::next), from a tenant's own counter.
    ///
    /// # Errors
    /// Also `InvalidInput` unless the tenant is 1 to 48 bytes that could be a key.
    pub async fn next_for(&self, tenant: &str) -> Result<String> {
        self.issue(Some(tenant)).await
    }

    /// Issues up to a million numbers, all of one period. Cancelling at worst leaves a gap.
    ///
    /// # Errors
    /// `InvalidInput` for a count beyond that, or as [`next`](Self::next).
    pub async fn next_many(&self, count: u64) -> Result<Vec<String>> {
        self.issue_many(None, count).await
    }

    /// [`next_many`](Self::next_many), from a tenant's own counter.
    ///
    /// # Errors
    /// Also `InvalidInput` for a bad tenant, as [`next_for`](Self::next_for).
    pub async fn next_many_for(&self, tenant: &str, count: u64) -> Result<Vec<String>> {
        self.issue_many(Some(tenant), count).await
    }

    /// Frees the memory of a tenant who has left, and says whether it had a counter open. Its
    /// buffered numbers become a gap. The counters of past periods are freed without this.
    pub fn close_tenant(&self, tenant: &str) -> bool {
        self.counters.close_tenant(tenant)
    }

    pub(crate) async fn issue_many(&self, tenant: Option<&str>, count: u64) -> Result<Vec<String>> {
        if !(1..=MAX_COUNT).contains(&count) {
            return Err(Error::invalid(format!("the count is from 1 to {MAX_COUNT}, not {count}")));
        }
        let (time, period) = self.now()?;
        let sequence = self.sequence(tenant, period).await?;
        let ids = match sequence.next_ids(count).await {
            Ok(ids) => ids,
            Err(error) => self.after_a_failure(&sequence, period, count, error).await?,
        };
        ids.map(|id| self.series().0.write(sequence.key(), time, id)).collect()
    }

    #[inline]
    pub(crate) async fn issue(&self, tenant: Option<&str>) -> Result<String> {
        // The key and the text come from this one reading, however long the call then waits.
        let (time, period) = self.now()?;
        let sequence = match self.counters.find(tenant, period) {
            Some(sequence) => sequence,
            None => Box::pin(self.sequence(tenant, period)).await?,
        };
        let id = match sequence.next_id().await {
            Ok(id) => id,
            Err(error) => {
                let mut ids = Box::pin(self.after_a_failure(&sequence, period, 1, error)).await?;
                ids.next().ok_or_else(|| Error::unknown_key(sequence.key()))?
            }
        };
        self.series().0.write(sequence.key(), time, id)
    }

    /// The next number of the series or of a tenant, or `None` if [`next`](Self::next) would wait.
    pub fn try_next(&self, tenant: Option<&str>) -> Option<Result<String>> {
        // An unbuffered series always waits. A miss here would start a reservation of its own, and
        // so could leave a number unused.
        let (time, period) = self.now().ok().filter(|_| self.counters.is_buffered())?;
        let sequence = self.counters.find(tenant, period)?;
        Some(self.series().0.write(sequence.key(), time, sequence.try_next_id()?))
    }

    /// Tries once more if the failure was that a restored backup lacks this period's counter.
    async fn after_a_failure(
        &self,
        sequence: &Sequence,
        period: Period,
        count: u64,
        error: Error,
    ) -> Result<Ids> {
        let again = async {
            self.counters.create_again(sequence, period, error).await?;
            sequence.next_ids(count).await
        };
        again.await.map_err(|error| self.explain(error))
    }

    /// The allocator's advice is to raise a ceiling, which here is the pattern's width.
    #[cold]
    fn explain(&self, error: Error) -> Error {
        let (Some(left), Some(key), Some(width)) =
            (error.ids_left(), error.key(), self.series().0.pattern.counter.width)
        else {
            return error;
        };
        let message = format!(
            "key {key:?} has {left} numbers left in its width of {width}: widen the pattern, or if \
             the key was retired, use the store that it moved to"
        );
        Error::new(error.kind(), message).with_source(error)
    }

    #[inline]
    fn now(&self) -> Result<(DateTime, Period)> {
        let series = &self.series().0;
        let time = series.wall_clock(series.now())?;
        Ok((time, Period::of(time, series.restart)))
    }

    async fn sequence(&self, tenant: Option<&str>, period: Period) -> Result<Sequence> {
        self.keeper.start(&self.counters);
        self.counters.open(tenant, period).await
    }
}

impl fmt::Debug for Numbers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Numbers").field(self.series()).finish()
    }
}
