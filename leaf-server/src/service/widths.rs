//! The widths of the series that remote clients count in, which only the store knows.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use leaf_core::{Key, MAX_ID, Result, backend::SeriesWidth};

use super::Service;

/// How long a key's later reservations go without a read of their own.
const LIFE: Duration = Duration::from_secs(10);
const MAX_KEYS: usize = 10_000;

/// The keys that were lately found to have no width.
#[derive(Default)]
pub(super) struct PlainKeys(Mutex<HashMap<Key, Instant>>);

impl Service {
    /// The series of which the key is a counter, if the store knows that to have a width.
    pub(super) async fn series_width(&self, key: &Key) -> Result<Option<SeriesWidth>> {
        let plain_keys = || self.plain_keys.0.lock().unwrap_or_else(PoisonError::into_inner);
        if plain_keys().get(key).is_some_and(|found_at| found_at.elapsed() < LIFE) {
            return Ok(None);
        }
        let series = SeriesWidth::of_key(&self.queue, key).await?;
        let series =
            series.filter(|series| series.ceiling().is_some_and(|ceiling| ceiling < MAX_ID));
        if series.is_none() {
            let mut plain_keys = plain_keys();
            if plain_keys.len() >= MAX_KEYS {
                plain_keys.clear();
            }
            plain_keys.insert(key.clone(), Instant::now());
        }
        Ok(series)
    }
}
