use std::time::Duration;

use leaf_core::ErrorKind::InvalidInput;
use leaf_numbers::{Restart::*, *};
use leaf_testkit::assert_fails;
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use crate::{at, builder, secret};

/// Each is near a change of the clock or the calendar in the zone beside it.
const EDGES: [(&str, &str); 7] = [
    ("America/New_York", "2026-03-08T07:00:00Z"),
    ("America/New_York", "2026-11-01T06:00:00Z"),
    ("America/Havana", "2026-11-01T05:00:00Z"),
    ("Australia/Lord_Howe", "2026-04-04T15:00:00Z"),
    ("Pacific/Apia", "2011-12-30T10:00:00Z"),
    ("Asia/Kathmandu", "2028-02-28T18:15:00Z"),
    ("Asia/Shanghai", "2026-12-31T16:00:00Z"),
];

fn pattern() -> impl Strategy<Value = String> {
    let dates = "%Y%m%d%H %y%m%d %F_%T %Y%j %Y %m%d %d%%%H %y-%m %Y%y".split(' ');
    let date = select(dates.collect::<Vec<_>>()).prop_map(|date| format!("{{date:{date}}}"));
    let literal = select(&["", "", "-", "0", "ORD", "o l", "{{", "}}", "订单", "İß", "7A"][..]);
    let other = prop_oneof![date, literal.prop_map(str::to_owned)];
    let counter = (
        select(&["n", "n:1", "n:6", "n:20", "opaque:6", "opaque:11", "opaque:20"][..]),
        select(&["", ":base32", ":base62"][..]),
    );
    let before = prop::collection::vec(other.clone(), 0..3);
    let after = prop::collection::vec(other, 0..3);
    (before, counter, after, select(&["", "{check}", "-{check}!"][..])).prop_map(
        |(before, (field, alphabet), after, check)| {
            format!("{}{{{field}{alphabet}}}{}{check}", before.concat(), after.concat())
        },
    )
}

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 5000,
        rng_seed: RngSeed::Fixed(15),
        failure_persistence: None,
        max_global_rejects: 100_000,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn text_parses_back_and_differs_with_the_period_or_the_counter(
        pattern in pattern(),
        restart in select(&[Never, Year, Month, Day, Hour][..]),
        (zone, edge) in select(&EDGES[..]),
        draws in prop::collection::vec((prop_oneof![0..8000u64, 0..70_000_000u64], 0..63u32, 1..4i64), 8),
    ) {
        let series = builder(&pattern).restart(restart).time_zone(zone).build();
        prop_assume!(series.is_ok());
        let series = series.unwrap();
        let mut seen = Vec::new();
        for (seconds, bits, low) in draws {
            let time = at(edge) - Duration::from_secs(4000) + Duration::from_secs(seconds);
            let fits = |counter: &i64| series.format_for("t", time, *counter).is_ok();
            let counter = Some((1 << bits) - 1 + low).filter(fits).unwrap_or(low);
            let text = series.format_for("t", time, counter).unwrap();
            let parsed = series.parse_for("t", &text).unwrap();
            let local = jiff::Timestamp::try_from(time).unwrap().in_tz(zone).unwrap();
            let period = local.strftime(&"%Y-%m-%dT%H"[..(3 * restart as usize).saturating_sub(1)]).to_string();
            prop_assert_eq!((parsed.text(), parsed.counter()), (&*text, counter));
            prop_assert_eq!(parsed.period().unwrap_or_default(), &period);
            for (other_text, other) in &seen {
                prop_assert!(*other_text != text || *other == (period.clone(), counter));
            }
            seen.push((text, (period, counter)));
        }
    }

    #[test]
    fn no_pattern_and_no_text_panics(
        garbage in r"(\{|\}|:|%|n|date|opaque|check|base32|[0-9]|Y|j|é|\PC){0,12}",
        pattern in pattern(),
        (place, typo) in (0..40usize, any::<char>()),
    ) {
        let _ = builder(&garbage).build().map(|series| series.parse(&pattern));
        let Ok(series) = builder(&pattern).build() else { return Ok(()) };
        let right = series.format(at(EDGES[0].1), 7).unwrap();
        let mistyped = right.chars().enumerate().map(|(at, right)| if at == place { typo } else { right });
        for text in [garbage, mistyped.collect()] {
            if let Ok(parsed) = series.parse(&text) {
                prop_assert_eq!(series.parse(parsed.text()).unwrap(), parsed);
            }
        }
    }
}

#[test]
fn a_refusal_names_the_place_and_an_example_that_works() {
    for (pattern, restart, cause) in [
        ("ORD", Never, "no counter"),
        ("A-{n:6", Never, "character 3: this { is not closed"),
        ("订单}{n}", Never, "character 3"),
        ("{n}{n:2}", Never, "character 4: this is a second counter"),
        ("{n:21}", Never, "from 1 to 20"),
        ("{n:6:hex}", Never, "base32 or base62"),
        ("{N}", Never, "the fields are"),
        ("{opaque:5}", Never, "a million"),
        ("{opaque}", Never, "a million"),
        ("{check}{n}", Never, "last field"),
        ("{n}{check}{date:%Y}", Never, "character 11"),
        ("{date:yyyyMMdd}{n}", Never, "a format with %"),
        ("{date:%B}{n}", Never, "not %B"),
        ("{n} ", Never, "a space"),
        ("{n}", Year, "which year"),
        ("{date:%m%d}{n}", Day, "which day"),
        ("{date:%Y%M%d}{n}", Day, "which day"),
        ("{date:%F}{n}", Hour, "which hour"),
    ] {
        let message = builder(pattern).restart(restart).build().unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
        let example = message.rsplit_once("this works: ").unwrap().1.split(" or ").next().unwrap();
        let counter =
            if example.contains("{n") || example.contains("{opaque") { "" } else { "{n}" };
        builder(&format!("{example}{counter}")).restart(restart).build().unwrap();
    }
    for zone in ["UTC+8", "+08:00", "Beijing", "", "Etc/Unknown"] {
        assert_fails(builder("{n}").time_zone(zone).build(), InvalidInput, "Asia/Shanghai");
    }
    assert_fails(Series::builder("a", "{opaque:6}").build(), InvalidInput, "needs a secret");
    assert_fails(builder("{n}").secret(secret()).build(), InvalidInput, "hides nothing");
    assert_fails(Series::builder("a/b", "{n}").build(), InvalidInput, "name");
    let short_year = builder("{date:%y}{n}").build().unwrap();
    assert_fails(short_year.format(at("1970-01-01T00:00:00Z"), 1), InvalidInput, "clock");
}

#[test]
fn numbers_parse_as_people_retype_them() {
    let series = builder("ORD-{date:%y%m%d}-{n:4:base32}").restart(Day).build().unwrap();
    for typed in [
        " ord-261201-01az\n",
        "ORD-2612O1-OIAZ",
        "ORD\u{2013}261201-0lAZ",
        "ＯＲＤ－２６１２０１－０１ＡＺ",
    ] {
        assert_eq!(series.parse(typed).unwrap().text(), "ORD-261201-01AZ");
    }
    for (typed, cause) in [
        ("ORD-261201-01AZZ", "16 characters, and should have 15"),
        ("ORD-26121-01AZ", "14 characters, and should have 15"),
        ("ORX-261201-01AZ", "character 3 should be 'D'"),
        ("ORD-261201-01AU", "character 15"),
        ("ORD-26120A-01AZ", "character 10"),
        ("ORD-270229-01AZ", "no such date"),
        ("ORD-261201-0000", "no counter"),
    ] {
        assert_fails(series.parse(typed), InvalidInput, cause);
    }
    let exact = builder("{n:base62}").build().unwrap();
    assert_eq!(["a", "A"].map(|text| exact.parse(text).unwrap().counter()), [36, 10]);
    assert_fails(builder("{n}{check}").build().unwrap().parse("5274"), InvalidInput, "mistyped");
}
