//! Putting new settings in force: all of them, or none.

use std::{
    collections::HashMap,
    sync::{Arc, PoisonError},
};

use leaf_core::{Error, Result, Stats};
use leaf_numbers::Numbers;

use super::{Current, Service};
use crate::Settings;

impl Service {
    pub async fn reload(&self, settings: Settings) -> Result<()> {
        let _only_one = self.reloading.lock().await;
        let old = self.current();
        // An empty file is more likely half written than meant.
        if settings.needs_no_token() && !old.settings.needs_no_token() {
            return Err(Error::invalid(
                "these settings have no token: restart to open the service to all",
            ));
        }
        for (name, rule) in settings.rules() {
            let (floor, ceiling) = self.bounds_under(rule);
            if floor > ceiling {
                return Err(Error::invalid(format!(
                    "for {name}, the floor, {floor}, is above the ceiling, {ceiling}"
                )));
            }
        }
        let series = self.open_series(&settings, &old).await?;

        let _no_key_opens = self.opening.write().await;
        let options = |settings: &Settings, key: &str| match settings.series_of(key) {
            Some(series) => Err(series.clone()),
            None => Ok(settings.rule_for(key)),
        };
        let mut changed: Vec<Stats> = self.allocator.stats();
        changed.retain(|stats| {
            let key = stats.key().as_str();
            options(&settings, key) != options(&old.settings, key)
        });
        // Closing it would forget that its counter moved back.
        if let Some(key) = changed.iter().find(|stats| stats.is_stopped()).map(Stats::key) {
            return Err(Error::invalid(format!(
                "key {key:?} has stopped: resume it before changing its options"
            )));
        }
        *self.current.write().unwrap_or_else(PoisonError::into_inner) =
            Arc::new(Current { settings, series });
        for stats in &changed {
            self.allocator.close(stats.key());
        }
        Ok(())
    }

    async fn open_series(
        &self,
        settings: &Settings,
        old: &Current,
    ) -> Result<HashMap<String, Numbers>> {
        let mut open: HashMap<String, Numbers> = HashMap::new();
        for series in &settings.series {
            let numbers = match old.series.get(series.name()).filter(|open| open.series() == series)
            {
                Some(unchanged) => unchanged.clone(),
                None => Numbers::open_or_create(&self.allocator, series).await?,
            };
            open.insert(series.name().to_owned(), numbers);
        }
        Ok(open)
    }
}
