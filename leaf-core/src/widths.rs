//! How far the counters of a series of order numbers may go, as told by the store alone.
//!
//! A series `NAME` has a key `NAME#`, and counters named `NAME`, `NAME/TENANT`, `NAME@PERIOD` or
//! `NAME/TENANT@PERIOD`. The description of `NAME#` is `FINGERPRINT RESTART ZONE PATTERN`, which
//! gives the width. After a widening, or in a layout without descriptions, a counter under
//! `~leaf/width/` holds the highest value.

use std::collections::HashMap;

use futures_util::future::{try_join, try_join_all};

use crate::{
    Error, ErrorKind, Key, MAX_ID, NewKey, Result,
    backend::{Change, Counter, StoreQueue},
};

/// What a store says of one series.
///
/// ```
/// # use leaf_core::{*, backend::*};
/// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
/// let store = StoreQueue::new(MemoryStore::new());
/// store.create(&Key::new("tickets#")?, &NewKey::default()).await?;
/// SeriesWidth::record(&store, "tickets", false, 9999).await?;
/// let width = SeriesWidth::of_key(&store, &Key::new("tickets/acme")?).await?.expect("a series");
/// assert_eq!((width.series(), width.ceiling()), ("tickets", Some(9999)));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct SeriesWidth {
    name: String,
    /// `None` if the store does not say. Only a later process of the series can.
    known: Option<Known>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
struct Known {
    restarts: bool,
    ceiling: i64,
}

/// All the series of a store. [`SeriesWidth`] has an example of one.
#[derive(Clone, Debug, Default)]
pub struct SeriesWidths(HashMap<String, SeriesWidth>);

impl SeriesWidth {
    /// The series of which this key is a counter, if it is one.
    ///
    /// # Errors
    /// The store's failure.
    pub async fn of_key(store: &StoreQueue, key: &Key) -> Result<Option<Self>> {
        let width = Self::named(store, series_name(key)).await?;
        Ok(width.filter(|width| width.has_counter(key)))
    }

    /// The series of this name, if there is one.
    ///
    /// # Errors
    /// The store's failure.
    pub async fn named(store: &StoreQueue, name: &str) -> Result<Option<Self>> {
        match read_if_allowed(store, &format!("{name}#")).await? {
            Some(claim) => Self::read(store, &claim).await.map(Some),
            None => Ok(None),
        }
    }

    /// Makes sure that the store knows the counters of a series to go as far as `ceiling`.
    ///
    /// # Errors
    /// The store's failure, or `Denied` if the store does not know, and this user may not tell it.
    pub async fn record(
        store: &StoreQueue,
        name: &str,
        restarts: bool,
        ceiling: i64,
    ) -> Result<()> {
        let Some(claim) = read_if_allowed(store, &format!("{name}#")).await? else { return Ok(()) };
        let ceiling = ceiling.min(claim.ceiling());
        let known = Self::read(store, &claim).await?.known;
        if known.is_some_and(|known| (restarts || !known.restarts) && known.ceiling >= ceiling) {
            return Ok(());
        }
        let key = Key::new(record_name(name, restarts))?;
        if !store.create(&key, &NewKey::default().with_first_id(ceiling)).await? {
            store.update(&key, &Change::default().with_next_id(ceiling)).await?;
        }
        Ok(())
    }

    /// The name of the series whose width this internal key records, if it is such a key.
    pub fn recorded_by(key: &Key) -> Option<&str> {
        Some(key.as_str().strip_prefix(RECORD_PREFIX)?.trim_end_matches('@'))
    }

    /// The name of the series.
    pub fn series(&self) -> &str {
        &self.name
    }

    /// The highest value of its counters, if the store knows that.
    pub fn ceiling(&self) -> Option<i64> {
        self.known.map(|known| known.ceiling)
    }

    /// Whether it is known to have a counter for each period.
    pub fn restarts(&self) -> bool {
        self.known.is_some_and(|known| known.restarts)
    }

    /// Checks that one of its counters may be set to `next_id`.
    ///
    /// # Errors
    /// The [`refusal`](Self::refusal), if that is past the width.
    pub fn check(&self, key: &Key, next_id: i64) -> Result<()> {
        match self.ceiling() {
            Some(ceiling) if next_id > ceiling => Err(self.refusal(key)),
            _ => Ok(()),
        }
    }

    /// The error for a change that would take one of its counters past the width.
    pub fn refusal(&self, key: &Key) -> Error {
        let why = format!(
            "key {key:?} would pass {}, the most that the width of the series {:?} allows, and so \
             be used up for good",
            self.ceiling().unwrap_or(MAX_ID),
            self.name
        );
        Error::invalid(why).with_key(key)
    }

    async fn read(store: &StoreQueue, claim: &Counter) -> Result<Self> {
        let name = series_name(claim.key());
        let recorded = async |restarts: bool| {
            let record = read_if_allowed(store, &record_name(name, restarts)).await?;
            Ok::<_, Error>(record.map(|record| Known { restarts, ceiling: record.next_id() }))
        };
        let (lasting, restarting) = try_join(recorded(false), recorded(true)).await?;
        let described = claim.description().and_then(read_description);
        // Where they differ, the series was changed, and old and new processes may both be running.
        let widest = |a: Known, b: Known| Known {
            restarts: a.restarts && b.restarts,
            ceiling: a.ceiling.max(b.ceiling),
        };
        let known = [described, lasting, restarting].into_iter().flatten().reduce(widest);
        Ok(Self { name: name.to_owned(), known })
    }

    fn has_counter(&self, key: &Key) -> bool {
        let rest = &key.as_str()[self.name.len()..];
        !rest.starts_with('#') && (rest.contains('@') || !self.restarts())
    }
}

impl SeriesWidths {
    /// Finds the series in a listing of the whole store.
    ///
    /// # Errors
    /// The store's failure.
    pub async fn among(store: &StoreQueue, counters: &[Counter]) -> Result<Self> {
        let is_claim = |counter: &&Counter| {
            counter.key().as_str().strip_suffix('#') == Some(series_name(counter.key()))
        };
        let claims = counters.iter().filter(is_claim);
        let widths = try_join_all(claims.map(|claim| SeriesWidth::read(store, claim))).await?;
        Ok(Self(widths.into_iter().map(|width| (width.name.clone(), width)).collect()))
    }

    /// Finds the series in a listing of the keys that begin with `start`. The key that describes a
    /// series is not in that if `start` goes beyond the series' name.
    ///
    /// # Errors
    /// The store's failure.
    pub async fn around(store: &StoreQueue, counters: &[Counter], start: &str) -> Result<Self> {
        let mut widths = Self::among(store, counters).await?;
        let outside = SeriesWidth::named(store, series_name_in(start)).await?;
        widths.0.extend(outside.map(|width| (width.name.clone(), width)));
        Ok(widths)
    }

    /// The series of which this key is a counter, if it is one.
    pub fn of_key(&self, key: &Key) -> Option<&SeriesWidth> {
        self.0.get(series_name(key)).filter(|width| width.has_counter(key))
    }

    /// Whether the key only records a series' settings, so that its counter means nothing.
    pub(crate) fn is_fingerprint(&self, key: &Key) -> bool {
        let name = series_name(key);
        self.0.contains_key(name) && key.as_str()[name.len()..].starts_with('#')
    }

    /// Whether some series may have a counter for each period.
    pub(crate) fn may_restart(&self) -> bool {
        self.0.values().any(|width| width.known.is_none_or(|known| known.restarts))
    }
}

const RECORD_PREFIX: &str = "~leaf/width/";

fn record_name(series: &str, restarts: bool) -> String {
    format!("{RECORD_PREFIX}{series}{}", if restarts { "@" } else { "" })
}

fn series_name(key: &Key) -> &str {
    series_name_in(key.as_str())
}

fn series_name_in(text: &str) -> &str {
    text.split(['/', '@', '#']).next().unwrap_or_default()
}

/// A record counts as missing if the table can have no key of that name, if it is no counter, or if
/// a service keeps it from this caller.
pub(crate) async fn read_if_allowed(store: &StoreQueue, name: &str) -> Result<Option<Counter>> {
    let Ok(key) = Key::new(name) else { return Ok(None) };
    none_if_not_allowed(store.get(&key).await)
}

/// A store that cannot hold one of Leaf's own records, or keeps it from this user, has none.
pub(crate) fn none_if_not_allowed(read: Result<Option<Counter>>) -> Result<Option<Counter>> {
    match read {
        Err(error) if error.kind() == ErrorKind::Denied && !error.blames_the_store() => Ok(None),
        Err(error) if matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::InvalidInput) => {
            Ok(None)
        }
        found => found,
    }
}

fn read_description(description: &str) -> Option<Known> {
    let [_fingerprint, restart, _zone, pattern] =
        description.splitn(4, ' ').collect::<Vec<&str>>()[..]
    else {
        return None;
    };
    // Two braces stand for a literal one, and start no field.
    let pattern = pattern.replace("{{", "");
    let fields = pattern.split('{').skip(1).filter_map(|rest| rest.split_once('}'));
    let counter = fields
        .map(|(field, _)| field.split(':').map(str::trim).collect::<Vec<&str>>())
        .find(|words| matches!(words[0], "n" | "opaque"))?;
    let radix: i64 = match counter.last() {
        Some(&"base32") => 32,
        Some(&"base62") => 62,
        _ => 10,
    };
    let width: Option<u32> = counter.get(1).and_then(|word| word.parse().ok());
    let values = width.and_then(|width| radix.checked_pow(width));
    Some(Known {
        restarts: restart != "never",
        ceiling: values.map_or(MAX_ID, |values| values - 1),
    })
}

#[test]
fn the_width_is_read_from_any_spelling_of_a_pattern() {
    for (pattern, ceiling) in [
        ("ORD-{date:%Y%m%d}-{n:6}", Some(999_999)),
        ("{{n:2}} { n : 3 : base32 }{check}", Some(32_767)),
        ("{{{opaque:4:base62}}}", Some(14_776_335)),
        ("{n}", Some(MAX_ID)),
        ("{n:base32}", Some(MAX_ID)),
        ("{n:20}", Some(MAX_ID)),
        ("no counter", None),
    ] {
        let known = read_description(&format!("0123 day UTC {pattern}"));
        assert_eq!(known.map(|known| known.ceiling), ceiling, "{pattern}");
    }
}
