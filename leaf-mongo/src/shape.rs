//! How a layout spells a counter as a document, and the updates that change one.
//!
//! Updates are raw BSON, since building `Document`s takes a noticeable share of a reservation.

use std::ops::Range;

use leaf_core::{
    Error, ErrorKind, Key, NewKey, Result,
    backend::{Change, Config, Counter, CounterHolds, Layout, Request},
};
use leaf_driver::LayoutColumns;
use mongodb::bson::{Bson, DateTime, Document, RawBson, RawDocumentBuf, rawbson, rawdoc};

/// Past this a double no longer counts by ones.
pub(crate) const DOUBLE_CEILING: i64 = (1 << 53) - 1;

pub(crate) const UUID_FIELD: &str = "collection_uuid";
pub(crate) const TIME_FIELD: &str = "marked_at";

pub(crate) struct Shape {
    pub key_field: String,
    pub counter_field: String,
    step_field: Option<String>,
    version_field: Option<String>,
    layout: Layout,
    holds: CounterHolds,
}

impl Shape {
    pub fn new(config: &Config) -> Self {
        let LayoutColumns { key, counter, step, .. } = LayoutColumns::of_document(config.layout());
        Self {
            key_field: key.unwrap_or("_id").to_owned(),
            counter_field: counter.to_owned(),
            step_field: step.map(str::to_owned),
            version_field: config.version_column().map(str::to_owned),
            layout: config.layout().clone(),
            holds: config.layout().holds(),
        }
    }

    pub fn filter(&self, key: &str) -> RawDocumentBuf {
        document([(&*self.key_field, key.into())])
    }

    /// Adds to a counter that has room, and leaves one that is full, missing or below the floor.
    ///
    /// `$inc` would start a missing field at 0, so it needs this guard in its filter. But a filter
    /// on more than the key goes through the query planner, which costs twice what a pipeline does.
    pub fn advance(&self, request: &Request) -> RawBson {
        let counter = &*format!("${}", self.counter_field);
        let offset = self.holds.offset();
        let size = request.size().cast_signed();
        let highest = request.highest_start() - offset;
        let highest = if request.ceiling() > DOUBLE_CEILING {
            let highest_double = highest - (request.ceiling() - DOUBLE_CEILING);
            let is_double = rawdoc! { "$eq": [{ "$type": counter }, "double"] };
            rawbson!({ "$cond": [is_double, highest_double, highest] })
        } else {
            highest.into()
        };
        let lowest = request.floor() - offset;
        // Every other type sorts below or above all numbers.
        let fits =
            rawdoc! { "$and": [{ "$gte": [counter, lowest] }, { "$lte": [counter, highest] }] };
        let advanced = rawdoc! { "$cond": [fits, { "$add": [counter, narrowest(size)] }, counter] };
        self.set([(&*self.counter_field, advanced.into())])
    }

    /// Adds to a counter whose next free ID is still the range's start, and fails on any other.
    ///
    /// A guard in the filter would not do, because a reply counts the matches without saying which
    /// they were. It does say which writes failed, and a `$switch` with no branch to take fails.
    pub fn advance_if_unchanged(&self, range: &Range<i64>) -> RawBson {
        let counter = &*format!("${}", self.counter_field);
        let is_unchanged = rawdoc! { "$eq": [counter, range.start - self.holds.offset()] };
        let advanced = rawdoc! { "$add": [counter, narrowest(range.end - range.start)] };
        let advanced =
            rawbson!({ "$switch": { "branches": [{ "case": is_unchanged, "then": advanced }] } });
        self.set([(&*self.counter_field, advanced)])
    }

    /// A pipeline that sets the fields, and also those that every write changes.
    fn set<'a>(&'a self, fields: impl IntoIterator<Item = (&'a str, RawBson)>) -> RawBson {
        let raised = |name: &'a str| {
            (name, rawbson!({ "$add": [{ "$ifNull": [format!("${name}"), 0] }, 1] }))
        };
        let version = self.version_field.as_deref().map(raised);
        rawbson!([{ "$set": document(fields.into_iter().chain(self.time()).chain(version)) }])
    }

    fn time(&self) -> Option<(&str, RawBson)> {
        match self.layout {
            Layout::LeafAlloc => Some(("update_time", DateTime::now().into())),
            Layout::Cosid => Some(("lastFetchTime", DateTime::now().timestamp_millis().into())),
            _ => None,
        }
    }

    /// Fills a new document, and leaves an old one alone.
    pub fn create(&self, new: &NewKey) -> RawBson {
        rawbson!({ "$setOnInsert": document(self.new_fields(new)) })
    }

    /// Makes or dates the mark of history, in the shape of a counter so that other programs can read it.
    pub fn mark(&self, uuid: &str, replaces_uuid: bool) -> RawBson {
        let fields = self.new_fields(&NewKey::default());
        let uuid = (UUID_FIELD, RawBson::from(uuid));
        let time = (TIME_FIELD, RawBson::from(DateTime::now()));
        let (if_new, always) = if replaces_uuid { (None, Some(uuid)) } else { (Some(uuid), None) };
        rawbson!({
            "$setOnInsert": document(fields.into_iter().chain(if_new)),
            "$set": document(always.into_iter().chain([time])),
        })
    }

    fn new_fields(&self, new: &NewKey) -> Vec<(&str, RawBson)> {
        let description = new.description().map_or(RawBson::Null, RawBson::from);
        let fields: [Option<(&str, RawBson)>; 5] = [
            Some((&self.counter_field, (new.first_id() - self.holds.offset()).into())),
            self.step_field.as_deref().map(|name| (name, new.step().into())),
            (self.layout == Layout::LeafAlloc).then_some(("description", description)),
            self.time(),
            self.version_field.as_deref().map(|name| (name, 0i64.into())),
        ];
        fields.into_iter().flatten().collect()
    }

    /// Even an empty change sets the counter, to itself, so that it fails where a write would.
    pub fn change(&self, change: &Change) -> Result<RawBson> {
        if change.step().is_some() && self.step_field.is_none() {
            let layout = self.layout.name();
            return Err(Error::invalid(format!(
                "the {layout} layout stores no step: set it in the policy"
            )));
        }
        let step = self.step_field.as_deref().zip(change.step().map(RawBson::from));
        let counter = match change.next_id() {
            Some(next_id) => self.raised_to(next_id - self.holds.offset()),
            None => format!("${}", self.counter_field).into(),
        };
        Ok(self.set([(&*self.counter_field, counter)].into_iter().chain(step)))
    }

    /// The counter keeps its type while the number fits, since its owner may read no other.
    fn raised_to(&self, least: i64) -> RawBson {
        let counter = &*format!("${}", self.counter_field);
        let as_double: RawBson =
            if least <= DOUBLE_CEILING { (least as f64).into() } else { least.into() };
        let is = |kind: &str| rawdoc! { "$eq": [{ "$type": counter }, kind] };
        let least = rawdoc! { "$cond": [is("int"), narrowest(least), { "$cond": [is("double"), as_double, least] }] };
        rawbson!({ "$max": [counter, least] })
    }

    pub fn key_of<'a>(&self, document: &'a Document) -> Option<&'a str> {
        document.get_str(&self.key_field).ok()
    }

    /// From all the documents that have the key.
    pub fn only_counter(&self, key: &Key, documents: &[&Document]) -> Result<Option<Counter>> {
        if documents.len() > 1 {
            let message = format!("key {key:?} has several documents: keep only the highest");
            return Err(Error::new(ErrorKind::InvalidData, message));
        }
        documents.first().map(|document| self.counter(key.clone(), document)).transpose()
    }

    pub fn counter(&self, key: Key, document: &Document) -> Result<Counter> {
        let stored = document.get(&self.counter_field).unwrap_or(&Bson::Null);
        let next_id = whole_number(stored).and_then(|stored| self.holds.next_id(stored));
        let next_id = next_id.ok_or_else(|| Error::invalid_counter(&key, stored))?;
        let mut counter = Counter::new(key, next_id);
        if matches!(stored, Bson::Double(_)) {
            counter = counter.with_ceiling(DOUBLE_CEILING);
        }
        let step = self.step_field.as_ref().and_then(|name| whole_number(document.get(name)?));
        let description = document.get_str("description").ok().map(str::to_owned);
        Ok(counter.with_step(step).with_description(description))
    }
}

/// Adding a long would make a long of an int. The server widens a sum that does not fit.
fn narrowest(number: i64) -> RawBson {
    i32::try_from(number).map_or(number.into(), RawBson::from)
}

/// With the driver's `bson-3` feature names have another type, and its macros take no variable as
/// one. So each field is made without a name, which then goes in after the byte for its type.
fn document<'a>(fields: impl IntoIterator<Item = (&'a str, RawBson)>) -> RawDocumentBuf {
    const LENGTH_BYTES: usize = 4;
    let mut bytes: Vec<u8> = vec![0; LENGTH_BYTES];
    for (name, value) in fields {
        let nameless = rawdoc! { "": value }.into_bytes();
        let (kind, rest) = nameless[LENGTH_BYTES..nameless.len() - 1].split_at(1);
        for part in [kind, name.as_bytes(), rest] {
            bytes.extend_from_slice(part);
        }
    }
    bytes.push(0);
    let length = (bytes.len() as u32).to_le_bytes();
    bytes[..LENGTH_BYTES].copy_from_slice(&length);
    RawDocumentBuf::from_bytes(bytes).expect("the length and the final zero are right")
}

fn whole_number(value: &Bson) -> Option<i64> {
    match *value {
        Bson::Int32(number) => Some(number.into()),
        Bson::Int64(number) => Some(number),
        Bson::Double(number) if number.fract() == 0.0 => Some(number as i64),
        _ => None,
    }
}
