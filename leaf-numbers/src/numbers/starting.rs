//! Where a series' counters start.

use leaf_core::{
    Error, ErrorKind, Key, MAX_ID, NewKey, Result,
    backend::{Request, SeriesWidth, StoreQueue},
    recovery::Record,
};

use super::keeper::longest_lead;
use crate::{Restart, calendar::Period, series::Definition};

/// A try is lost only to another process that moves the same counter.
const MAX_TRIES: usize = 10;

/// Creates the counter of a tenant or a period if it is missing.
///
/// A backup lacks the counters of periods that began after it, so those must not start at 1 again.
pub(super) async fn create(
    store: &StoreQueue,
    series: &Definition,
    key: &Key,
    period: Period,
) -> Result<()> {
    let first = first_after_a_recovery(store, series, period).await?;
    store.create(key, &NewKey::default().with_first_id(first.unwrap_or(1))).await?;
    // A recovery may have come between the two calls, or before another process's creation.
    match first_after_a_recovery(store, series, period).await? {
        Some(first) => raise_to(store, key, first).await,
        None => Ok(()),
    }
}

/// `None` unless the period had begun by the last recovery, or could have been opened early.
pub(super) async fn first_after_a_recovery(
    store: &StoreQueue,
    series: &Definition,
    period: Period,
) -> Result<Option<i64>> {
    if series.restart == Restart::Never {
        return Ok(None);
    }
    let Some(record) = Record::read(store).await? else { return Ok(None) };
    let last_in_doubt = series.period_at(record.time() + longest_lead(series))?;
    Ok((period <= last_in_doubt).then(|| record.first_of_a_period(series.ceiling())))
}

/// Makes the next number of a counter at least `first`.
pub(super) async fn start_at(store: &StoreQueue, key: &Key, first: i64) -> Result<()> {
    store.create(key, &NewKey::default().with_first_id(first)).await?;
    raise_to(store, key, first).await
}

/// A new series that restarts would start at 1 beside a counter that has its name, though that
/// was most likely made for it.
pub(super) async fn refuse_a_namesake(store: &StoreQueue, series: &Definition) -> Result<()> {
    let name = &series.name;
    let own = series.key(None, series.period_at(series.now())?)?;
    if series.restart == Restart::Never || store.get(&own).await?.is_some() {
        return Ok(());
    }
    let next_id = store.get(&Key::new(name)?).await?.map(|counter| counter.next_id());
    match next_id.filter(|next_id| (2..=series.ceiling()).contains(next_id)) {
        Some(next_id) => Err(Error::invalid(format!(
            "the key {name:?} is at {next_id}, but a series that restarts counts in {own:?}, from 1: \
             say where it starts with `leaf number --create --start {next_id}` or `--start 1`, or \
             with `Numbers::start_at`"
        ))),
        None => Ok(()),
    }
}

/// Tells the store how wide the series is, for the commands. Issuing does not depend on that, so
/// a user who may not write it goes on.
pub(super) async fn record_width(store: &StoreQueue, series: &Definition) -> Result<()> {
    let restarts = series.restart != Restart::Never;
    match SeriesWidth::record(store, &series.name, restarts, series.ceiling()).await {
        Err(error) if error.kind() == ErrorKind::Denied || error.is_history_change() => {
            tracing::debug!(series = series.name, %error, "cannot record the width");
            Ok(())
        }
        recorded => recorded,
    }
}

/// By reserving the difference, which on a service takes no more rights than issuing does.
async fn raise_to(store: &StoreQueue, key: &Key, first: i64) -> Result<()> {
    for _ in 0..MAX_TRIES {
        let next_id = store.get(key).await?.ok_or_else(|| Error::unknown_key(key))?.next_id();
        if next_id >= first {
            return Ok(());
        }
        let gap = Request::new(key.clone(), first.abs_diff(next_id)).with_ceiling(first - 1);
        if store.reserve(gap).await?.range().is_some() {
            return Ok(());
        }
    }
    Err(Error::busy(key))
}

impl Definition {
    fn ceiling(&self) -> i64 {
        self.pattern.counter.ceiling().unwrap_or(MAX_ID)
    }
}
