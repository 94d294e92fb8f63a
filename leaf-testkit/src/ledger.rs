use std::{
    collections::BTreeMap,
    fmt,
    ops::Range,
    sync::{Mutex, PoisonError},
};

/// Remembers IDs to catch a repeat. Adjacent ranges merge, so memory grows only with the gaps.
///
/// ```
/// let ledger = leaf_testkit::Ledger::default();
/// ledger.record(1..11)?;
/// assert_eq!(ledger.record(10..20).unwrap_err().to_string(), "ID 10 was issued twice");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Default)]
pub struct Ledger {
    /// Start to end.
    ranges: Mutex<BTreeMap<i64, i64>>,
}

/// An ID that was seen twice. [`Ledger`] has an example.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Repeat(i64);

impl Ledger {
    /// Records a half-open range.
    ///
    /// # Errors
    /// An ID of the range that was recorded before.
    pub fn record(&self, mut range: Range<i64>) -> Result<(), Repeat> {
        if range.is_empty() {
            return Ok(());
        }
        let mut ranges = self.ranges.lock().unwrap_or_else(PoisonError::into_inner);
        match ranges.range(..range.end).next_back() {
            Some((&start, &end)) if end > range.start => {
                return Err(Repeat(start.max(range.start)));
            }
            Some((&start, &end)) if end == range.start => range.start = start,
            _ => {}
        }
        let end = ranges.remove(&range.end).unwrap_or(range.end);
        ranges.insert(range.start, end);
        Ok(())
    }

    /// How many IDs were recorded.
    pub fn count(&self) -> u64 {
        let ranges = self.ranges.lock().unwrap_or_else(PoisonError::into_inner);
        ranges.iter().map(|(start, end)| end.abs_diff(*start)).sum()
    }

    /// The highest ID recorded, or 0.
    pub fn highest(&self) -> i64 {
        let ranges = self.ranges.lock().unwrap_or_else(PoisonError::into_inner);
        ranges.last_key_value().map_or(0, |(_, end)| end - 1)
    }
}

impl fmt::Display for Repeat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ID {} was issued twice", self.0)
    }
}

impl std::error::Error for Repeat {}
