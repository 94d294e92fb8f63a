use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

/// Spread over magnitudes, so that each cap gets to be the one that binds.
fn count() -> impl Strategy<Value = u64> {
    (any::<u64>(), 0..64u32).prop_map(|(n, shift)| n >> shift)
}

prop_compose! {
    fn observed()(
        stored_step in proptest::option::of(1..100_000u64),
        demand in prop_oneof![Just(0), count()],
        ids_per_second in prop_oneof![Just(f64::INFINITY), count().prop_map(|n| n as f64 / 1e6)],
        issued in count(),
        room in count(),
    ) -> Observed {
        Observed { stored_step, demand, ids_per_second, issued, room }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4096,
        rng_seed: RngSeed::Fixed(0x1eaf),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn fixed_and_on_demand_reserve_the_step_or_the_demand(seen in observed(), step in 1..=MAX_BATCH) {
        prop_assert_eq!(Policy::fixed(step).size(&seen), step.max(seen.demand));
        prop_assert_eq!(Policy::on_demand(step).size(&seen), step.max(seen.demand));
    }

    #[test]
    fn adaptive_grows_only_under_every_cap(seen in observed()) {
        let least = seen.stored_step.unwrap_or(1000).max(seen.demand);
        let size = Policy::adaptive().size(&seen);
        prop_assert!(size >= least);
        if size > least {
            prop_assert!(size <= 10_000_000);
            prop_assert!(size.div_ceil(8) <= seen.issued);
            prop_assert!(size * 16 <= seen.room);
            prop_assert!(size as f64 <= seen.ids_per_second * 600.0);
        }
    }

    #[test]
    fn adaptive_covers_ten_minutes_when_no_cap_binds(rate in 2..16_000u32) {
        let seen = Observed {
            stored_step: None,
            demand: 0,
            ids_per_second: rate.into(),
            issued: u64::MAX,
            room: u64::MAX,
        };
        prop_assert_eq!(Policy::adaptive().size(&seen), u64::from(rate) * 600);
    }

    #[test]
    fn less_traffic_never_reserves_more(seen in observed()) {
        let slower = Observed { ids_per_second: seen.ids_per_second / 3.0, ..seen };
        prop_assert!(Policy::adaptive().size(&slower) <= Policy::adaptive().size(&seen));
    }

    #[test]
    fn the_prefetch_point_is_inside_the_segment(len in count(), share in 0.0..=1.0f64) {
        let len = len.max(1);
        let after = Policy::fixed(1).prefetch_when_left(share).prefetch_after(len).unwrap();
        prop_assert!((1..=len).contains(&after));
        prop_assert_eq!(Policy::on_demand(1).prefetch_after(len), None);
    }
}
