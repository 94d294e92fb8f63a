use leaf_core::{ErrorKind::InvalidInput, MAX_ID};
use leaf_numbers::*;
use leaf_testkit::assert_fails;

use crate::{at, builder, secret};

#[test]
fn every_value_of_six_digits_is_different_and_decodes() {
    let series = builder("{opaque:6}").build().unwrap();
    let time = at("2026-12-25T00:00:00Z");
    let mut is_taken = vec![false; 1_000_000];
    for counter in 1..=999_999 {
        let text = series.format(time, counter).unwrap();
        assert!(!std::mem::replace(&mut is_taken[text.parse::<usize>().unwrap()], true));
        assert_eq!(series.parse(&text).unwrap().counter(), counter);
    }
    let left_over = is_taken.iter().position(|is_taken| !is_taken).unwrap();
    assert_fails(series.parse(&format!("{left_over:06}")), InvalidInput, "no counter");
}

/// Numbers that were printed must parse for ever, so these may never change. They were worked out
/// by a second program, from the description in the manual.
#[test]
fn the_mapping_is_pinned() {
    let time = at("2026-12-25T08:00:00Z");
    for (pattern, restart, tenant, counter, text) in [
        ("{opaque:10}", Restart::Never, None, 1, "2047053438"),
        ("{opaque:10}{check}", Restart::Never, Some("acme"), 123456, "75279394144"),
        ("{date:%Y%m%d}{opaque:6:base32}{check}", Restart::Day, Some("acme"), 2, "20261225J784E4Z"),
        (
            "{date:%Y%m%d}{opaque:11:base62}{check}",
            Restart::Month,
            None,
            4611686018427387904,
            "20261225EhHIMO5pb0u8",
        ),
    ] {
        let series = builder(pattern).restart(restart).build().unwrap();
        let formatted = match tenant {
            Some(tenant) => series.format_for(tenant, time, counter),
            None => series.format(time, counter),
        };
        assert_eq!(formatted.unwrap(), text);
    }
    assert_eq!(Opaque::new(&secret(), "orders").unwrap().encode(1).unwrap(), 30893520153272471);
    assert_eq!(Opaque::up_to(&secret(), "orders", 2_500_000).unwrap().encode(1).unwrap(), 1463826);
}

#[test]
fn public_ids_stay_in_range_and_decode() {
    for ceiling in [999_999, 1 << 20, i64::from(i32::MAX), i64::MAX] {
        let opaque = Opaque::up_to(&secret(), "orders", ceiling).unwrap();
        let top = ceiling.min(MAX_ID);
        for id in (1..500).chain(top - 500..=top) {
            let public = opaque.encode(id).unwrap();
            assert!((1..=top).contains(&public) && opaque.decode(public).unwrap() == id);
        }
        for bad in [0, -1, i64::MIN, top + 1] {
            assert_fails(opaque.decode(bad), InvalidInput, "from 1 to");
        }
    }
    assert_fails(Opaque::up_to(&secret(), "orders", 1000), InvalidInput, "999999");
}

#[test]
fn a_secret_reads_the_same_from_any_editor_and_is_never_shown() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "\u{feff}correct horse battery staple \r\n").unwrap();
    assert_eq!(Secret::from_file(&file).unwrap(), secret());
    let builder = builder("{opaque:6}");
    let shown = format!("{builder:?} {:?} {:?}", secret(), Opaque::new(&secret(), "k"));
    let refusals = [Secret::new("horse"), Secret::from_file("correct horse battery")];
    assert!(!format!("{shown} {:?} {refusals:?}", builder.build()).contains("horse"));
}
