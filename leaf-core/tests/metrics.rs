//! What an application's own recorder sees.

use std::{collections::BTreeMap, time::Duration};

use leaf_core::{backend::SegmentStore, *};
use metrics_util::debugging::{DebugValue, DebuggingRecorder};

#[tokio::test(start_paused = true)]
async fn the_services_figures_arrive_with_bounded_labels() {
    let recorder = DebuggingRecorder::new();
    let snapshotter = recorder.snapshotter();
    recorder.install().unwrap();
    let witness = MemoryStore::new();
    witness.create(&"old".parse().unwrap(), &NewKey::default().with_first_id(50)).await.unwrap();
    let allocator = Allocator::builder(WitnessedStore::new(MemoryStore::new(), witness));
    let allocator = allocator.policy(Policy::on_demand(10)).ceiling(999).build().unwrap();
    allocator.reserve("old", 7).await.unwrap();
    for tenant in 0..2000 {
        let key = format!("tenant-{tenant}");
        allocator
            .sequence_or_create(key, NewKey::default())
            .await
            .unwrap()
            .next_ids(3)
            .await
            .unwrap();
    }
    allocator.close("tenant-1");
    allocator.sequence("tenant-1999").await.unwrap().next_ids(8).await.unwrap();
    tokio::time::sleep(Duration::from_secs(3)).await;

    let mut seen = BTreeMap::new();
    for (key, _, _, value) in snapshotter.snapshot().into_vec() {
        let label: String = key.key().labels().map(|label| label.value().to_owned()).collect();
        let value = match value {
            DebugValue::Counter(count) => count as f64,
            DebugValue::Gauge(value) => value.into_inner(),
            DebugValue::Histogram(values) => values.len() as f64,
        };
        seen.insert((key.key().name().to_owned(), label), value);
    }
    for (name, label, expected) in [
        ("leaf_ids_issued_total", "tenant-0", 3),
        ("leaf_ids_issued_total", "tenant-1", 3),
        ("leaf_ids_issued_total", "", 1501 * 3 + 8),
        ("leaf_waits_total", "", 1),
        ("leaf_reservations_total", "tenant-0", 1),
        ("leaf_reservation_failures_total", "tenant-0", 0),
        ("leaf_ids_buffered", "", 7),
        ("leaf_ceiling_room", "", 979),
        ("leaf_key_running", "tenant-0", 1),
        ("leaf_reservation_seconds", "", 2002),
        ("leaf_segment_ids_total", "", 7),
        ("leaf_healed_total", "primary", 1),
    ] {
        assert_eq!(
            seen[&(name.to_owned(), label.to_owned())],
            f64::from(expected),
            "{name} {label}"
        );
    }
    assert_eq!(seen.keys().filter(|(name, _)| name == "leaf_headroom_seconds").count(), 501 - 1);
    assert_eq!(seen.keys().filter(|(name, _)| name == "leaf_ids_issued_total").count(), 501);
}
