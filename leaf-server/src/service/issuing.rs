//! IDs, ranges and numbers, from this instance's allocator.

use std::ops::Range;

use leaf_core::{Error, ErrorKind, Sequence};

use super::{Caller, Service, parse_key};
use crate::{access::Right, problem::Problem, settings::KeyRule};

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
        Ok(self.allocator.sequence_with(key, self.rule_for(key)?.options()).await?)
    }

    async fn reserve(&self, key: &str, size: u64) -> Result<Range<i64>, Problem> {
        let _settings_stay = self.opening.read().await;
        Ok(self.allocator.reserve_with(key, size, self.rule_for(key)?.options()).await?)
    }

    fn rule_for(&self, key: &str) -> Result<KeyRule, Problem> {
        self.refuse_a_series_key(parse_key(key)?.as_str())?;
        Ok(self.current().settings.rule_for(key))
    }

    fn refuse_a_series_key(&self, key: &str) -> Result<(), Problem> {
        self.current().settings.series_of(key).map_or(Ok(()), |series| {
            let route = format!("/v1/series/{}/numbers", series.name());
            Err(Problem::bad_input(format_args!("key {key:?} belongs to a series: ask {route}")))
        })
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
        let (key, service) = (parse_key(key)?, &self.service);
        let settings = &service.current().settings;
        let has_options = settings.rule_for(key.as_str()) != KeyRule::default()
            || settings.series_of(key.as_str()).is_some();
        let exists = if has_options {
            // Asking the allocator would make a racing open find the key held under other options.
            service.allocator.opened(&key).is_some()
                || self.get(key.as_str()).await.map(|_| true)?
        } else {
            service.allocator.exists(&key).await?
        };
        exists.then_some(()).ok_or_else(|| Error::unknown_key(&key).into())
    }

    /// A range straight from the store, for a client that counts by itself.
    pub async fn reserve(&self, key: &str, size: u64) -> Result<Range<i64>, Problem> {
        self.check(Right::Issue, key)?;
        self.service.reserve(key, size).await.inspect(|ids| self.log_range(key, ids))
    }

    /// From the buffer where it has them, so that they keep rising and outlast the store.
    pub async fn consecutive(&self, key: &str, count: u64) -> Result<Range<i64>, Problem> {
        let sequence = self.sequence(key).await?;
        // IDs that span two segments become a gap, and the next try starts in the second.
        for _ in 0..2 {
            if let [ids] = &Vec::from_iter(sequence.next_ids(count).await?.ranges())[..] {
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
        let sequence = self.service.sequence(key).await?;
        Ok(self.service.turns.operator.run(|_| async move { sequence.resume().await }).await?)
    }

    pub async fn discard(&self, key: &str) -> Result<(), Problem> {
        self.check(Right::Admin, key)?;
        self.service.allocator.opened(key).inspect(Sequence::discard);
        self.find(key).await
    }
}
