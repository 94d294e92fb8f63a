//! IDs, ranges and numbers, from this instance's allocator.

use std::ops::Range;

use leaf_core::{
    Error, ErrorKind, Key, Options, Sequence,
    backend::{SeriesWidth, StoreQueue},
};

use super::{Caller, Service, parse_key};
use crate::{access::Right, problem::Problem};

pub(crate) const MAX_COUNT: u64 = 100_000;
pub(crate) const MAX_SIZE: u64 = 10_000_000;

impl Service {
    pub async fn sequence(&self, key: &str) -> Result<Sequence, Problem> {
        match self.allocator.opened(key) {
            Some(sequence) => Ok(sequence),
            // Boxed, to keep the future that every request builds small.
            None => Box::pin(self.open(key)).await,
        }
    }

    async fn open(&self, key: &str) -> Result<Sequence, Problem> {
        let _settings_stay = self.opening.read().await;
        Ok(self.allocator.sequence_with(key, self.options_for(key).await?).await?)
    }

    async fn reserve(&self, key: &str, size: u64) -> Result<Range<i64>, Problem> {
        let _settings_stay = self.opening.read().await;
        Ok(self.allocator.reserve_with(key, size, self.options_for(key).await?).await?)
    }

    async fn options_for(&self, key: &str) -> Result<Options, Problem> {
        let key = parse_key(key)?;
        self.refuse_a_series_key(key.as_str())?;
        let mut options = self.current().settings.rule_for(key.as_str()).options();
        // It may be the counter of a series that only other processes have in their settings.
        let look_up = async |queue: StoreQueue, key: Key| SeriesWidth::of_key(&queue, &key).await;
        let series = self.allocator.retrying(&key, look_up).await?;
        if let Some(width) = series.and_then(|series| series.ceiling()) {
            options = options.ceiling(width.min(self.bounds(key.as_str()).1));
        }
        Ok(options.given_at_every_open())
    }

    fn refuse_a_series_key(&self, key: &str) -> Result<(), Problem> {
        let current = self.current();
        let Some(series) = current.settings.series_of(key) else { return Ok(()) };
        let route = format!("/v1/series/{}/numbers", series.name());
        Err(Problem::bad_input(format_args!("key {key:?} belongs to a series: ask {route}")))
    }
}

impl Caller {
    pub async fn sequence(&self, key: &str) -> Result<Sequence, Problem> {
        self.check(Right::Issue, key)?;
        if self.has_series {
            // Also while it is open, or the answer would depend on the traffic.
            self.service.refuse_a_series_key(key)?;
        }
        self.service.sequence(key).await
    }

    /// Fails unless the key exists, and reserves nothing.
    pub async fn find(&self, key: &str) -> Result<(), Problem> {
        self.check(Right::Read, key).or_else(|_| self.check(Right::Issue, key))?;
        let key = parse_key(key)?;
        if self.service.allocator.exists(&key).await? {
            return Ok(());
        }
        Err(Error::unknown_key(&key).into())
    }

    /// A range straight from the store, for a client that counts by itself.
    pub async fn reserve(&self, key: &str, size: u64) -> Result<Range<i64>, Problem> {
        self.check(Right::Issue, key)?;
        let ids = self.service.reserve(key, size).await?;
        self.log_range(key, &ids);
        Ok(ids)
    }

    /// From the buffer where it has them, so that they keep rising and outlast the store.
    pub async fn consecutive(&self, key: &str, count: u64) -> Result<Range<i64>, Problem> {
        let sequence = self.sequence(key).await?;
        // IDs that span two segments become a gap, and the next try starts in the second.
        for _ in 0..2 {
            let ranges: Vec<Range<i64>> = sequence.next_ids(count).await?.ranges().collect();
            if let [ids] = &ranges[..] {
                return Ok(ids.clone());
            }
        }
        self.reserve(key, count).await
    }

    pub async fn numbers(
        &self,
        series: &str,
        tenant: Option<&str>,
        count: u64,
    ) -> Result<Vec<String>, Problem> {
        let name = tenant.map_or(series.to_owned(), |tenant| format!("{series}/{tenant}"));
        self.check(Right::Issue, series).or_else(|_| self.check(Right::Issue, &name))?;
        let numbers = self.service.current().series.get(series).cloned().ok_or_else(|| {
            Error::new(ErrorKind::UnknownKey, format!("the configuration has no series {series:?}"))
        })?;
        let Some(tenant) = tenant else { return Ok(numbers.next_many(count).await?) };
        // A trial, which tells a bad tenant from a fault of the store.
        let trial = numbers.series().format_for(tenant, std::time::SystemTime::now(), 1);
        trial.map_err(Problem::bad_input)?;
        Ok(numbers.next_many_for(tenant, count).await?)
    }

    /// Restarts a key whose counter moved back, once that has been raised.
    pub async fn resume(&self, key: &str) -> Result<(), Problem> {
        self.check(Right::Resume, key)?;
        Ok(self.service.sequence(key).await?.resume().await?)
    }

    pub async fn discard(&self, key: &str) -> Result<(), Problem> {
        self.check(Right::Admin, key)?;
        if let Some(sequence) = self.service.allocator.opened(key) {
            sequence.discard();
        }
        self.find(key).await
    }
}
