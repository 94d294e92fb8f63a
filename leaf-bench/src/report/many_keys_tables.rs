//! The tables of the many-keys scenario.

use super::{
    data::Data,
    tables::{Table, by_store},
};
use crate::figures::{count, ratio, spread, time};

pub(super) fn all(data: &Data) -> [Table; 3] {
    [bursts(data), cold(data), recovery(data)]
}

fn or_dash(number: Option<u64>) -> String {
    number.map_or("-".to_owned(), |number| number.to_string())
}

fn bursts(data: &Data) -> Table {
    Table {
        title: "Keys opened at once, with the store 20 ms away".to_owned(),
        method: "Each key has a caller of its own, who asks again after a failure until it has an \
                 ID. The peak is the best burst of existing keys. Meanwhile a key that is already \
                 open issues 100k IDs a second. Failures and waits are totals of all repeats.",
        scenario: None,
        header: &[
            "Store",
            "Keys",
            "Opened per second",
            "To the peak",
            "Overloaded",
            "Other failures",
            "Open key waited",
            "Connections",
        ],
        rows: by_store(
            data,
            |store| store.many_keys.iter().flat_map(|rows| &rows.bursts),
            |row| {
                let example =
                    row.first_other_failure.as_ref().map(|text| format!(", as in: {text}"));
                [
                    count(row.keys as f64) + if row.are_created { " new" } else { "" },
                    spread(row.per_second, count),
                    spread(row.ratio_to_peak, ratio),
                    row.overloaded.to_string(),
                    format!("{}{}", row.other_failures, example.unwrap_or_default()),
                    row.open_key_waits.to_string(),
                    or_dash(row.connections),
                ]
            },
        ),
    }
}

fn cold(data: &Data) -> Table {
    Table {
        title: "Cold keys beside bare batches and single reservations".to_owned(),
        method: "Each caller opens one key after another and takes an ID from it. That takes \
                 turns with two baselines on the same keys. The bare batch advances 500 keys and \
                 reads their counters in one atomic round trip, with the same driver, on as many \
                 connections as the opens used at once. The single client reserves for one key at \
                 a time. No delay is added, and a first pass is not timed.",
        scenario: None,
        header: &[
            "Store",
            "Callers",
            "Keys",
            "Connections",
            "Opened per second",
            "Bare batches, keys per second",
            "To bare batches",
            "Single, per second",
            "To single",
        ],
        rows: by_store(
            data,
            |store| store.many_keys.iter().map(|rows| &rows.cold),
            |row| {
                [
                    row.callers.to_string(),
                    count(row.keys as f64),
                    row.connections.to_string(),
                    spread(row.opens_per_second, count),
                    spread(row.bare_keys_per_second, count),
                    spread(row.ratio_to_bare, ratio),
                    spread(row.single_reservations_per_second, count),
                    spread(row.ratio, ratio),
                ]
            },
        ),
    }
}

fn recovery(data: &Data) -> Table {
    Table {
        title: "An outage under busy keys, with the store 20 ms away".to_owned(),
        method: "Every buffer is emptied as the connections are reset, and each key has a caller \
                 who asks until it is served. The time runs from the store's return.",
        scenario: None,
        header: &["Store", "Keys", "Outage", "All served after", "Attempts to connect"],
        rows: by_store(
            data,
            |store| store.many_keys.iter().map(|rows| &rows.recovery),
            |row| {
                [
                    row.keys.to_string(),
                    time(row.outage_seconds),
                    spread(row.recovery_seconds, time),
                    or_dash(row.attempts_to_connect),
                ]
            },
        ),
    }
}
