use super::{Arrival::*, *};
use crate::{Answer, Table, guard::Renewal};

/// It has the default rule for heirs, and no SQL.
struct Plain;

impl MarkDialect for Plain {
    fn server_change(&self, from: i64, to: i64) -> String {
        format!("from {from} to {to}")
    }

    fn data_signal(&self, _: &Table) -> String {
        unreachable!()
    }

    fn server_signal(&self) -> &'static str {
        unreachable!()
    }

    fn arrival(&self) -> &'static str {
        unreachable!()
    }

    fn leading_number(&self, _: &str) -> String {
        unreachable!()
    }

    fn replication(&self, _: &[Answer], _: i64) -> Replication {
        unreachable!()
    }

    fn renewal(&self, _: &Table, _: &Renewal<'_>) -> String {
        unreachable!()
    }

    fn remedies(&self, _: &Table) -> [String; 2] {
        unreachable!()
    }
}

fn reading(marked: [i64; 2], data: Option<i64>, server: Option<i64>, arrival: Arrival) -> Reading {
    let mark = Mark { data: marked[0], server: marked[1], heirs: vec![8] };
    Reading { mark: Some(mark), data, server, arrival, age: None }
}

fn stops(reading: &Reading, has_lossless_failovers: bool) -> bool {
    reading.judge(&Plain, &Replication::default(), has_lossless_failovers).check().is_err()
}

#[test]
fn a_mark_is_read_as_it_was_written() {
    for (heirs, arrival, word) in [
        (vec![], Forgotten, ""),
        (vec![8], Promoted, "promoted"),
        (vec![8, 9], Recovered, "recovered"),
    ] {
        let mark = Mark { data: 5, server: 7, heirs };
        let cells =
            [&mark.number().to_string(), &Mark::description(&mark.heirs), "1500", "6", "4", word];
        let read = Reading::of(&Row(cells.map(|cell| Some(cell.to_owned())).into()));
        assert_eq!((read.data, read.server, read.arrival), (Some(6), Some(4), arrival));
        assert_eq!((read.mark, read.age), (Some(mark), Some(Duration::from_millis(1500))));
    }
}

#[test]
fn other_data_stops_the_store_whatever_the_failovers() {
    for has_lossless_failovers in [false, true] {
        for (marked, now, should_stop) in [
            (5, Some(5), false),
            (5, Some(6), true),
            (5, Some(0), true),
            (5, None, false),
            (0, Some(6), false),
        ] {
            let found = reading([marked, 7], now, Some(7), Forgotten);
            assert_eq!(stops(&found, has_lossless_failovers), should_stop, "{found:?}");
        }
    }
}

#[test]
fn another_server_stops_the_store_unless_it_lost_nothing() {
    for (server, arrival, has_lossless_failovers, should_stop) in [
        (7, Recovered, false, false),
        (8, Promoted, false, false),
        (9, Promoted, false, true),
        (9, Promoted, true, false),
        (8, Forgotten, false, true),
        (9, Forgotten, true, false),
        (8, Recovered, true, true),
    ] {
        let found = reading([5, 7], Some(5), Some(server), arrival);
        assert_eq!(stops(&found, has_lossless_failovers), should_stop, "{found:?}");
    }
}

#[test]
fn a_user_who_cannot_read_a_signal_may_not_rewrite_it() {
    for (marked, data, server, may_rewrite) in [
        ([5, 7], Some(5), Some(7), true),
        ([5, 7], None, Some(7), false),
        ([5, 7], Some(5), None, false),
        ([0, 0], None, None, true),
    ] {
        let found = reading(marked, data, server, Forgotten);
        assert_eq!(found.shows_all_that_is_recorded(), may_rewrite, "{found:?}");
    }
}

#[test]
fn only_a_young_mark_without_signals_is_being_made() {
    let aged = |marked, age| Reading { age: Some(age), ..reading(marked, None, None, Forgotten) };
    assert!(aged([0, 0], Duration::ZERO).is_being_made());
    assert!(!aged([0, 0], LOOK_INTERVAL).is_being_made());
    assert!(!aged([0, 0], 2 * LOOK_INTERVAL).is_being_made());
    assert!(!aged([5, 7], Duration::ZERO).is_being_made());
}
