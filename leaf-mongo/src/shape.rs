//! How a layout spells a counter as a document, and the updates that change one.
//!
//! Updates are raw BSON, since building `Document`s takes a noticeable share of a reservation.

use std::ops::Range;

use leaf_core::{
    Error, Key, NewKey, Result,
    backend::{Change, Counter, CounterHolds, Layout, Request},
};
use mongodb::bson::{Bson, DateTime, Document, RawBson, RawDocumentBuf, rawbson, rawdoc};

/// Past this a double no longer counts by ones.
pub(crate) const DOUBLE_CEILING: i64 = (1 << 53) - 1;

pub(crate) struct Shape {
    pub is_guid: bool,
    pub key_field: &'static str,
    counter_field: &'static str,
    holds: CounterHolds,
}

impl Shape {
    pub fn new(layout: &Layout) -> Self {
        let is_guid = *layout == Layout::Guid;
        let (key_field, counter_field) =
            if is_guid { ("idtype", "nextid") } else { ("_id", "max_id") };
        Self { is_guid, key_field, counter_field, holds: layout.holds() }
    }

    pub fn filter(&self, key: &Key) -> RawDocumentBuf {
        let key = key.as_str();
        if self.is_guid {
            rawdoc! { "idtype": key }
        } else {
            rawdoc! { "_id": key }
        }
    }

    /// Adds to a counter that has room, and leaves one that is full, missing or below the floor.
    ///
    /// `$inc` would start a missing field at 0, so it needs this guard in its filter. But a filter
    /// on more than the key goes through the query planner, which costs twice what a pipeline does.
    pub fn advance(&self, request: &Request) -> RawBson {
        let (counter, offset) = (&*format!("${}", self.counter_field), self.holds.offset());
        let (size, highest) = (request.size().cast_signed(), request.highest_start() - offset);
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
        let advanced = rawdoc! { "$cond": [fits, { "$add": [counter, size] }, counter] };
        self.set_counter(advanced)
    }

    /// Adds to a counter whose next free ID is still the range's start, and fails on any other.
    ///
    /// A guard in the filter would not do, because a reply counts the matches without saying which
    /// they were. It does say which writes failed, and a `$switch` with no branch to take fails.
    pub fn advance_if_unchanged(&self, range: &Range<i64>) -> RawBson {
        let counter = &*format!("${}", self.counter_field);
        let is_unchanged = rawdoc! { "$eq": [counter, range.start - self.holds.offset()] };
        let advanced = rawdoc! { "$add": [counter, range.end - range.start] };
        self.set_counter(
            rawdoc! { "$switch": { "branches": [{ "case": is_unchanged, "then": advanced }] } },
        )
    }

    // The fields are spelt out because the driver's `bson-3` macros take no variable as a name.
    fn set_counter(&self, value: RawDocumentBuf) -> RawBson {
        let fields = if self.is_guid {
            rawdoc! { "nextid": value }
        } else {
            rawdoc! { "max_id": value, "update_time": DateTime::now() }
        };
        rawbson!([{ "$set": fields }])
    }

    /// Fills a new document, and leaves an old one alone.
    pub fn create(&self, new: &NewKey) -> RawBson {
        let first = new.first_id() - self.holds.offset();
        if self.is_guid {
            return rawbson!({ "$setOnInsert": { "nextid": first } });
        }
        rawbson!({ "$setOnInsert": {
            "max_id": first,
            "step": new.step(),
            "description": new.description().map_or(RawBson::Null, RawBson::from),
            "update_time": DateTime::now(),
        } })
    }

    /// `None` if there is nothing to write.
    pub fn change(&self, change: &Change) -> Result<Option<RawBson>> {
        let least = change.next_id().map(|next_id| next_id - self.holds.offset());
        if self.is_guid && change.step().is_some() {
            return Err(Error::invalid("the guid layout stores no step: set it in the policy"));
        }
        if self.is_guid {
            return Ok(least.map(|least| rawbson!({ "$max": { "nextid": least } })));
        }
        let fields = match change.step() {
            Some(step) => rawdoc! { "step": step, "update_time": DateTime::now() },
            None => rawdoc! { "update_time": DateTime::now() },
        };
        Ok(Some(match least {
            Some(least) => rawbson!({ "$max": { "max_id": least }, "$set": fields }),
            None => rawbson!({ "$set": fields }),
        }))
    }

    pub fn key_of<'a>(&self, document: &'a Document) -> Option<&'a str> {
        document.get_str(self.key_field).ok()
    }

    pub fn counter(&self, key: Key, document: &Document) -> Result<Counter> {
        let stored = document.get(self.counter_field).unwrap_or(&Bson::Null);
        let next_id = whole_number(stored).and_then(|stored| self.holds.next_id(stored));
        let next_id = next_id.ok_or_else(|| Error::invalid_counter(&key, stored))?;
        let mut counter = Counter::new(key, next_id);
        if matches!(stored, Bson::Double(_)) {
            counter = counter.with_ceiling(DOUBLE_CEILING);
        }
        let step = document.get("step").and_then(whole_number).filter(|_| !self.is_guid);
        let description = document.get_str("description").ok().map(str::to_owned);
        Ok(counter.with_step(step).with_description(description))
    }
}

fn whole_number(value: &Bson) -> Option<i64> {
    match *value {
        Bson::Int32(number) => Some(number.into()),
        Bson::Int64(number) => Some(number),
        Bson::Double(number) if number.fract() == 0.0 => Some(number as i64),
        _ => None,
    }
}
