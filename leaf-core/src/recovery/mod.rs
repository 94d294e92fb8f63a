//! Bringing a store back into service after it was set back. [`Recovery`] is where to start.

mod by_time;
mod margin;
mod plan;
mod record;

use std::collections::{BTreeMap, HashMap};

#[doc(hidden)]
pub use self::{by_time::first_safe_time, record::Record};
pub use self::{
    margin::Margin,
    plan::{Plan, Raise},
};
use crate::{
    Error, Key, MAX_ID, Result,
    backend::{Counter, History, Page, SeriesWidths, SnowflakeKey, StoreQueue},
};

/// Raises every counter of a store that was set back, and then renews its mark. It is what
/// `leaf recover` runs.
///
/// On a store that matches its mark it changes nothing, so a failover's hook can always run it. A
/// store that has no mark yet is recovered like one that has stopped. The mark is renewed last, so a
/// run that is cancelled or fails can be repeated. Processes that are running then go on by themselves.
///
/// ```
/// # use leaf_core::{Allocator, Key, MemoryStore, NewKey, Recovery};
/// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
/// let allocator = Allocator::new(MemoryStore::new());
/// assert!(Recovery::by_margin().run(allocator.queue()).await?.changes_nothing());
///
/// // The logs show a range that ended at 52,000, of a key that the store no longer has.
/// Recovery::from_logs([(Key::new("orders")?, 52_000)]).run(allocator.queue()).await?;
/// assert_eq!(allocator.sequence("orders").await?.next_id().await?, 52_000);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Recovery {
    method: Method,
    is_forced: bool,
    ceiling: i64,
}

#[derive(Clone, Debug)]
enum Method {
    Margin,
    /// The highest end of each key's ranges.
    Logs(BTreeMap<Key, i64>),
    NothingLost,
}

/// A listing of the whole store.
#[derive(Default)]
struct Listing {
    counters: Vec<Counter>,
    unreadable: Vec<Error>,
}

impl Recovery {
    /// Skips a [`Margin`] on every key. It cannot know of keys that are newer than the backup,
    /// other than the counters of a series' periods.
    pub fn by_margin() -> Self {
        Self::by(Method::Margin)
    }

    /// Raises each key past its logged ranges, and makes lost keys again. An item is a key and the
    /// `end` of one of its ranges. They must cover every process since the backup.
    pub fn from_logs(ends: impl IntoIterator<Item = (Key, i64)>) -> Self {
        let mut highest: BTreeMap<Key, i64> = BTreeMap::new();
        for (key, end) in ends {
            let known = highest.entry(key).or_insert(end);
            *known = end.max(*known);
        }
        Self::by(Method::Logs(highest))
    }

    /// Only renews the mark, as after a planned switch or an upgrade. If writes were lost after all,
    /// IDs repeat.
    pub fn nothing_lost() -> Self {
        Self::by(Method::NothingLost)
    }

    fn by(method: Method) -> Self {
        Self { method, is_forced: false, ceiling: MAX_ID }
    }

    /// Also recovers a store that shows no loss, as one restored from a disk snapshot does not.
    pub fn force(self, is_forced: bool) -> Self {
        Self { is_forced, ..self }
    }

    /// Keeps every key's margin within the room that it has up to this ID.
    pub fn ceiling(self, ceiling: i64) -> Self {
        Self { ceiling: ceiling.min(MAX_ID), ..self }
    }

    /// Makes the plan and applies it, and gives what was done.
    ///
    /// # Errors
    /// As [`plan`](Self::plan) and [`Plan::apply`].
    pub async fn run(&self, store: &StoreQueue) -> Result<Plan> {
        let plan = self.plan(store).await?;
        plan.apply(store, |_| {}).await?;
        Ok(plan)
    }

    /// Finds out what there is to do, and changes nothing.
    ///
    /// # Errors
    /// The store's failure.
    pub async fn plan(&self, store: &StoreQueue) -> Result<Plan> {
        let mut plan = Plan::new(store.history().await?);
        // A store that has no mark cannot show that it lost nothing.
        let is_in_doubt = matches!(plan.history, History::Changed(_) | History::Unmarked);
        plan.renews_mark = is_in_doubt || self.is_forced;
        match &self.method {
            Method::Logs(ends) => self.plan_from_logs(&mut plan, list(store).await?, ends),
            Method::Margin if plan.renews_mark => self.plan_by_margin(&mut plan, store).await?,
            Method::Margin | Method::NothingLost => {}
        }
        Ok(plan)
    }

    fn plan_from_logs(&self, plan: &mut Plan, listing: Listing, ends: &BTreeMap<Key, i64>) {
        let stored: HashMap<&Key, &Counter> =
            listing.counters.iter().map(|counter| (counter.key(), counter)).collect();
        if plan.renews_mark {
            plan.move_snowflakes_of(&listing.counters);
        }
        for (key, &to) in ends.iter().filter(|(key, _)| SnowflakeKey::of(key).is_none()) {
            let from = stored.get(key).map(|counter| counter.next_id());
            if from.is_some_and(|from| from >= to) {
                continue;
            }
            if to - 1 > self.ceiling {
                let why = format!(
                    "the logs take key {key:?} to {to}, past the ceiling, {}",
                    self.ceiling
                );
                plan.obstacles.push(Error::invalid(why).with_key(key));
            } else {
                plan.raises.push(Raise { key: key.clone(), from, to });
            }
        }
        if plan.renews_mark {
            plan.obstacles.extend(listing.unreadable);
        }
    }

    async fn plan_by_margin(&self, plan: &mut Plan, store: &StoreQueue) -> Result<()> {
        let Listing { counters, unreadable } = list(store).await?;
        let widths = SeriesWidths::among(store, &counters).await?;
        let record = Record::begin(store, widths.may_restart()).await?;
        plan.record = Some(record);
        plan.needs_record = widths.may_restart();
        plan.obstacles = unreadable;
        plan.move_snowflakes_of(&counters);
        for counter in counters {
            let holds_no_ids =
                widths.is_fingerprint(counter.key()) || SnowflakeKey::of(counter.key()).is_some();
            if counter.room() == 0 || holds_no_ids {
                continue;
            }
            match self.raise_by_margin(&counter, &widths, record.margin()) {
                Ok(raise) => plan.raises.extend(raise),
                Err(obstacle) => plan.obstacles.push(obstacle),
            }
        }
        Ok(())
    }

    /// `None` for a counter that is used up already.
    fn raise_by_margin(
        &self,
        counter: &Counter,
        widths: &SeriesWidths,
        margin: Margin,
    ) -> Result<Option<Raise>> {
        let key = counter.key();
        let from = counter.next_id();
        let refuse = |why: String| Err(Error::invalid(why).with_key(key));
        let series = widths.of_key(key);
        let width =
            series.and_then(|series| series.ceiling()).map(|width| widened_to_hold(width, from));
        if let Some(series) = series.filter(|_| width.is_none() && self.ceiling == MAX_ID) {
            return refuse(format!(
                "the store does not say how wide the series {:?} is, so key {key:?} could be used \
                 up: recover from logs, or give a ceiling",
                series.series()
            ));
        }
        if from - 1 > self.ceiling {
            let ceiling = self.ceiling;
            return refuse(format!("key {key:?} is at {from}, past the ceiling, {ceiling}"));
        }
        let room = counter.clone().with_ceiling(self.ceiling.min(width.unwrap_or(MAX_ID))).room();
        let skip = margin.skip(room, series.is_some_and(|series| series.restarts()));
        Ok((skip > 0).then(|| Raise {
            key: key.clone(),
            from: Some(from),
            to: from + skip.cast_signed(),
        }))
    }
}

/// A counter beyond its width was widened by a user who could not record that. It is taken to have
/// as few digits more as it needs.
fn widened_to_hold(mut ceiling: i64, next_id: i64) -> i64 {
    while ceiling < next_id - 1 {
        ceiling = ceiling.saturating_mul(10).saturating_add(9);
    }
    ceiling
}

async fn list(store: &StoreQueue) -> Result<Listing> {
    let mut listing = Listing::default();
    let add = |page: &Page| {
        for (key, result) in page.results() {
            match result {
                Ok(counter) => listing.counters.push(counter),
                Err(error) => listing.unreadable.push(error.with_key(&key)),
            }
        }
    };
    store.for_each_page(add).await?;
    Ok(listing)
}
