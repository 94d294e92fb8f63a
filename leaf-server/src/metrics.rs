//! `/metrics`. Per-key figures come from a snapshot at each scrape, so requests pay nothing.

use leaf_core::{Stats, WitnessedStore, backend::Side};
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

/// Keys past these share the series whose label is empty, which no key's name is.
const MAX_LABELS: usize = 500;

type Figure<T> = (&'static str, &'static str, fn(&Stats) -> T);
type Labels = [(&'static str, String); 1];

const COUNTERS: [Figure<u64>; 4] = [
    ("ids_issued", "IDs issued from the buffer", Stats::issued),
    ("waits", "Requests that found the buffer empty", Stats::waits),
    ("reservations", "Ranges that the store granted", Stats::reservations),
    ("reservation_failures", "Attempts to reserve that failed", Stats::failures),
];
/// Each is worse the lower it is, so a shared series takes the least.
const GAUGES: [Figure<Option<u64>>; 4] = [
    ("ids_buffered", "IDs in memory", |stats| Some(stats.buffered())),
    ("headroom_seconds", "How long they last at the recent rate", |stats| {
        stats.headroom().map(|headroom| headroom.as_secs())
    }),
    ("ceiling_room", "IDs left to reserve under the ceiling", |stats| Some(stats.room())),
    ("key_running", "0 once the counter moved back", |stats| Some((!stats.is_stopped()).into())),
];

pub(crate) struct Metrics {
    pub reservation_seconds: Histogram,
    pub segment_ids: Counter,
    pair: Option<WitnessedStore>,
}

impl Metrics {
    pub fn new(pair: Option<WitnessedStore>) -> Self {
        let buckets = exponential_buckets(0.000_25, 2.0, 15);
        Self { reservation_seconds: Histogram::new(buckets), segment_ids: Counter::default(), pair }
    }

    /// How often the primary and the witness were healed, if there is a witness.
    pub fn healed(&self) -> Option<[(&'static str, u64); 2]> {
        let pair = self.pair.as_ref()?;
        Some([("primary", pair.healed(Side::Primary)), ("witness", pair.healed(Side::Witness))])
    }

    fn register(&self, registry: &mut Registry) {
        let latency = self.reservation_seconds.clone();
        registry.register("reservation_seconds", "How long the store took to reserve", latency);
        registry.register("segment_ids", "IDs given out as segments", self.segment_ids.clone());
        if let Some(healed) = self.healed() {
            let family = Family::<Labels, Counter>::default();
            for (store, count) in healed {
                family.get_or_create(&[("store", store.to_owned())]).inc_by(count);
            }
            registry.register("healed", "Times that a store was found behind on a key", family);
        }
    }
}

/// The figures of these keys, and the `totals` if the caller may see those.
pub(crate) fn render(keys: &[Stats], totals: Option<&Metrics>) -> String {
    let mut registry = Registry::with_prefix("leaf");
    totals.inspect(|totals| totals.register(&mut registry));
    for (name, help, read) in COUNTERS {
        let family = Family::<Labels, Counter>::default();
        for (labels, group) in series(keys) {
            family.get_or_create(&labels).inc_by(group.iter().map(read).sum());
        }
        registry.register(name, help, family);
    }
    for (name, help, read) in GAUGES {
        let family = Family::<Labels, Gauge>::default();
        for (labels, group) in series(keys) {
            if let Some(least) = group.iter().filter_map(read).min() {
                family.get_or_create(&labels).set(least.try_into().unwrap_or(i64::MAX));
            }
        }
        registry.register(name, help, family);
    }
    let mut text = String::new();
    // Writing to a string cannot fail.
    let _ = encode(&mut text, &registry);
    text
}

fn series(keys: &[Stats]) -> impl Iterator<Item = (Labels, &[Stats])> {
    let (named, rest) = keys.split_at(keys.len().min(MAX_LABELS));
    let named = named.chunks(1).map(|one| (label(one[0].key().as_str()), one));
    named.chain((!rest.is_empty()).then(|| (label(""), rest)))
}

fn label(key: &str) -> Labels {
    [("key", key.to_owned())]
}
