//! The sequences that a series has open, by period and tenant.

use std::{
    collections::HashMap,
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use leaf_core::{Allocator, NewKey, Options, Policy, Result, Sequence};

use crate::{Restart, Series, calendar::Period};

pub(super) type Tenant = Option<Arc<str>>;

pub(super) struct Counters {
    allocator: Allocator,
    pub series: Series,
    /// There are a few at most: the current period, and its neighbours around a restart.
    periods: RwLock<Vec<OpenPeriod>>,
}

#[derive(Default)]
struct OpenPeriod {
    period: Period,
    own: Option<Sequence>,
    tenants: HashMap<Arc<str>, Sequence>,
}

impl Counters {
    pub fn new(allocator: Allocator, series: Series) -> Self {
        Self { allocator, series, periods: RwLock::default() }
    }

    pub fn is_buffered(&self) -> bool {
        self.series.0.policy != Policy::on_demand(1)
    }

    /// Creates the counter of a series that never restarts, which nothing else may do: if it is
    /// missing later, it was lost.
    pub async fn create_lasting(&self) -> Result<()> {
        if self.series.0.restart == Restart::Never {
            let key = self.series.0.key(None, Period::default())?;
            if !self.allocator.exists(&key).await? {
                self.allocator.queue().create(&key, &NewKey::default()).await?;
            }
        }
        Ok(())
    }

    #[inline]
    pub fn find(&self, tenant: Option<&str>, period: Period) -> Option<Sequence> {
        let periods = self.read();
        let open = periods.iter().find(|open| open.period == period)?;
        tenant.map_or(open.own.as_ref(), |tenant| open.tenants.get(tenant)).cloned()
    }

    pub async fn open(&self, tenant: Option<&str>, period: Period) -> Result<Sequence> {
        if let Some(sequence) = self.find(tenant, period) {
            return Ok(sequence);
        }
        let series = &self.series.0;
        let key = series.key(tenant, period)?;
        let mut options = Options::default().policy(series.policy);
        if let Some(ceiling) = series.pattern.counter.ceiling() {
            options = options.ceiling(ceiling);
        }
        let sequence = if tenant.is_none() && series.restart == Restart::Never {
            self.allocator.sequence_with(key, options).await?
        } else {
            // The allocator's floor is for keys that go on counting, and this one starts at 1.
            self.allocator.sequence_or_create_with(key, NewKey::default(), options.floor(1)).await?
        };
        let mut periods = self.write();
        let at = periods.iter().position(|open| open.period == period).unwrap_or_else(|| {
            periods.push(OpenPeriod { period, ..OpenPeriod::default() });
            periods.len() - 1
        });
        Ok(match tenant {
            None => periods[at].own.get_or_insert(sequence).clone(),
            Some(tenant) => periods[at].tenants.entry(tenant.into()).or_insert(sequence).clone(),
        })
    }

    /// The tenants who have had a number in this period, and whose `next` one is not open.
    pub fn to_prepare(&self, period: Period, next: Period) -> Vec<Tenant> {
        let all: Vec<(Tenant, Sequence)> = (self.read().iter())
            .filter(|open| open.period == period)
            .flat_map(|open| {
                let tenants = open
                    .tenants
                    .iter()
                    .map(|(name, sequence)| (Some(Arc::clone(name)), sequence.clone()));
                tenants.chain(open.own.clone().map(|own| (None, own)))
            })
            .collect();
        let is_due = |(tenant, sequence): &(Tenant, Sequence)| {
            self.find(tenant.as_deref(), next).is_none() && sequence.stats().issued() > 0
        };
        all.into_iter().filter(is_due).map(|(tenant, _)| tenant).collect()
    }

    /// Closes every period but those to `keep`.
    pub fn close_periods(&self, keep: &[Period]) {
        if self.read().iter().all(|open| keep.contains(&open.period)) {
            return;
        }
        let ended: Vec<_> =
            self.write().extract_if(.., |open| !keep.contains(&open.period)).collect();
        for sequence in ended.iter().flat_map(|open| open.tenants.values().chain(&open.own)) {
            self.allocator.close(sequence.key());
        }
    }

    pub fn close_tenant(&self, tenant: &str) -> bool {
        let closed: Vec<Sequence> =
            self.write().iter_mut().filter_map(|open| open.tenants.remove(tenant)).collect();
        for sequence in &closed {
            self.allocator.close(sequence.key());
        }
        !closed.is_empty()
    }

    #[inline]
    fn read(&self) -> RwLockReadGuard<'_, Vec<OpenPeriod>> {
        self.periods.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Vec<OpenPeriod>> {
        self.periods.write().unwrap_or_else(PoisonError::into_inner)
    }
}
