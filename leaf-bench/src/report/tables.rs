//! The figures as cells of text, which the terminal and the page share.

use super::data::{Data, Measured};
use crate::{
    Scenario,
    figures::{Spread, count, ratio, spread, time},
    scenarios::contention::{ALLOCATORS, STEP},
};

pub(super) struct Table {
    pub title: String,
    pub method: &'static str,
    /// Its charts go with it.
    pub scenario: Option<Scenario>,
    pub header: &'static [&'static str],
    pub rows: Vec<Vec<String>>,
}

pub(super) fn preamble(data: &Data) -> String {
    format!(
        "{}.\nFigures are the median (least–most) of {} repeats of {}. No ID or range came twice.",
        data.machine,
        data.repeats,
        time(data.duration_seconds)
    )
}

pub(super) fn all(data: &Data) -> impl Iterator<Item = Table> {
    let tables = [stores, absent, reservations, overhead, ids, tail, outage, waste, contention];
    tables.map(|table| table(data)).into_iter()
}

/// The rows of each store in turn, after its name.
pub(super) fn by_store<'a, Rows: IntoIterator, const N: usize>(
    data: &'a Data,
    rows: impl Fn(&'a Measured) -> Rows,
    cells: impl Fn(Rows::Item) -> [String; N],
) -> Vec<Vec<String>> {
    let mut all: Vec<Vec<String>> = Vec::new();
    for store in &data.stores {
        let named = |row| std::iter::once(store.name.clone()).chain(cells(row)).collect();
        all.extend(rows(store).into_iter().map(named));
    }
    all
}

fn stores(data: &Data) -> Table {
    Table {
        title: "Stores".to_owned(),
        method: "Compare only stores of the same durability, which is read from each by its \
                 audit. Delays and outages come from a loopback proxy, or from a wrapper in the \
                 process where no proxy can stand in between.",
        scenario: None,
        header: &["Store", "Server", "Audit", "Durability", "Faults by", "IDs checked"],
        rows: by_store(data, Some, |store| {
            [
                store.server.clone(),
                store.safety.clone(),
                store.durability.join("\n"),
                if store.uses_proxy { "proxy" } else { "wrapper" }.to_owned(),
                count(store.ids_checked as f64),
            ]
        }),
    }
}

fn absent(data: &Data) -> Table {
    let stores = data.not_started.iter().chain(&data.failed);
    Table {
        title: "Not measured".to_owned(),
        method: "These could not be started, or failed during the run.",
        scenario: None,
        header: &["Store", "Why"],
        rows: stores.map(|store| vec![store.name.clone(), store.why.clone()]).collect(),
    }
}

fn reservations(data: &Data) -> Table {
    Table {
        title: "Reservations".to_owned(),
        method: "Each client has its own connection and reserves again as soon as it has an \
                 answer, on one shared key or on eight of its own. Percentiles pool the repeats; \
                 with few samples p99.9 is simply the worst.",
        scenario: Some(Scenario::Reservations),
        header: &["Store", "Clients", "Keys", "Per second", "p50", "p99", "p99.9", "Samples"],
        rows: by_store(
            data,
            |store| &store.reservations,
            |row| {
                [
                    row.clients.to_string(),
                    row.keys.to_string(),
                    spread(row.per_second, count),
                    time(row.p50_seconds),
                    time(row.p99_seconds),
                    time(row.p99_9_seconds),
                    row.samples.to_string(),
                ]
            },
        ),
    }
}

fn overhead(data: &Data) -> Table {
    Table {
        title: "One reservation beside the bare statement".to_owned(),
        method: "The bare statement only adds to the counter: prepared, equally durable, on the \
                 same driver and server. The two take turns of ten calls. It runs on throwaway \
                 servers only. Round trips are counted at the proxy, after two calls.",
        scenario: None,
        header: &["Store", "Round trips", "reserve, per second", "Bare, per second", "Ratio"],
        rows: by_store(
            data,
            |store| &store.overhead,
            |row| {
                [
                    row.round_trips.map_or("-".to_owned(), |trips| format!("{trips:.2}")),
                    spread(row.reserve_per_second, count),
                    spread(row.bare_per_second, count),
                    spread(row.ratio_to_bare, ratio),
                ]
            },
        ),
    }
}

fn ids(data: &Data) -> Table {
    Table {
        title: "IDs, flat out".to_owned(),
        method: "One task loops on next_id from a cold start. With the default policy it takes \
                 turns with the same loop over MemoryStore, and over a bare atomic add. All \
                 three check each ID against the last.",
        scenario: None,
        header: &["Store", "Policy", "Per second", "To MemoryStore", "To an atomic add"],
        rows: by_store(
            data,
            |store| &store.ids,
            |row| {
                [
                    row.policy.clone(),
                    spread(row.per_second, count),
                    spread(row.ratio_to_memory, ratio),
                    spread(row.ratio_to_atomic, ratio),
                ]
            },
        ),
    }
}

fn tail(data: &Data) -> Table {
    Table {
        title: format!("Tail latency at {} IDs a second", count(data.ids_per_second.into())),
        method: "Calls start on schedule whether or not earlier ones have ended, and latency runs \
                 from the intended start. One thread drives the policies side by side, and a lane \
                 that does nothing: the noise floor, which has every stall of that thread. The \
                 first second, a cold start, is counted apart; the repeats are the windows that \
                 follow it. Percentiles pool them, and the brackets give p99.9's least and most.",
        scenario: Some(Scenario::Tail),
        header: &[
            "Store",
            "Delay",
            "Policy",
            "p50",
            "p99",
            "p99.9",
            "p99.99",
            "Waited",
            "In 1st second",
        ],
        rows: by_store(
            data,
            |store| &store.tail,
            |row| {
                // A median of the repeats could fall below the pooled p99 beside it.
                let pooled = |repeats: Spread| Spread { median: row.p99_9_seconds, ..repeats };
                [
                    format!("+{} ms", row.added_delay_ms),
                    row.policy.clone(),
                    time(row.p50_seconds),
                    time(row.p99_seconds),
                    spread(row.p99_9_seconds_by_repeat.map(pooled), time),
                    time(row.p99_99_seconds),
                    format!("{} of {}", row.waited, count(row.calls as f64)),
                    row.waited_in_first_second.to_string(),
                ]
            },
        ),
    }
}

fn outage(data: &Data) -> Table {
    let length = time(data.outage_seconds);
    let rate = count(data.ids_per_second.into());
    Table {
        title: format!("An outage of {length} at {rate} IDs a second"),
        method: "The load runs from a cold start for as long as the outage lasts, and then every \
                 connection is reset. The adaptive buffer keeps growing with the age of a \
                 process, so this is near its worst case.",
        scenario: None,
        header: &["Store", "Policy", "Buffer at the cut", "IDs kept coming", "Back after"],
        rows: by_store(
            data,
            |store| &store.outage,
            |row| {
                [
                    row.policy.clone(),
                    spread(row.buffered_seconds, time),
                    spread(row.served_seconds, time),
                    row.recovery_seconds
                        .map_or("never stopped".to_owned(), |s| spread(Some(s), time)),
                ]
            },
        ),
    }
}

fn waste(data: &Data) -> Table {
    let first = data.stores.first().map(|store| &store.waste[..]).unwrap_or_default();
    let rows = first.iter().enumerate().map(|(index, row)| {
        let each = data.stores.iter().filter_map(|store| store.waste.get(index)?.never_issued);
        let pooled = Spread::of(each.flat_map(|spread| [spread.min, spread.median, spread.max]));
        vec![row.policy.clone(), row.issued.to_string(), spread(pooled, count)]
    });
    Table {
        title: "Waste".to_owned(),
        method: "A process issues some IDs flat out and exits with the rest of its buffer. That \
                 depends on the policy, so the stores are pooled.",
        scenario: None,
        header: &["Policy", "Issued", "Reserved, never issued"],
        rows: rows.collect(),
    }
}

fn contention(data: &Data) -> Table {
    Table {
        title: format!("{ALLOCATORS} allocators on one key with a step of {STEP}"),
        method: "Each has connections of its own and draws 200 IDs flat out, and the time runs \
                 until the last has finished. A call that fails after 5 s is made again.",
        scenario: None,
        header: &["Store", "Delay", "IDs per second", "Longest wait", "Failed calls"],
        rows: by_store(
            data,
            |store| &store.contention,
            |row| {
                [
                    format!("+{} ms", row.added_delay_ms),
                    spread(row.ids_per_second, count),
                    spread(row.longest_wait_seconds, time),
                    row.failures.to_string(),
                ]
            },
        ),
    }
}
