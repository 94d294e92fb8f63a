//! Periods and the parts of a date, all on the wall clock of a series' time zone.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use jiff::civil::{Date, DateTime};
use leaf_core::{Error, Result};

/// How often a series starts again from 1.
///
/// ```
/// # use leaf_numbers::Restart;
/// assert_eq!("Day".parse::<Restart>()?, Restart::Day);
/// # Ok::<(), leaf_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub enum Restart {
    /// One counter serves for good.
    #[default]
    Never,
    /// On the first of January.
    Year,
    /// On the first of each month.
    Month,
    /// At midnight.
    Day,
    /// At each full hour. An hour that comes twice is one period.
    Hour,
}

const NAMES: [(Restart, &str, &str); 5] = [
    (Restart::Never, "never", "none"),
    (Restart::Year, "year", "yearly"),
    (Restart::Month, "month", "monthly"),
    (Restart::Day, "day", "daily"),
    (Restart::Hour, "hour", "hourly"),
];

impl Restart {
    /// Not `Ord`, which a later restart, such as a week, would have no place in.
    #[inline]
    pub(crate) fn is_coarser_than(self, other: Self) -> bool {
        (self as u8) < (other as u8)
    }
}

impl FromStr for Restart {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_typed = |name: &str| name.eq_ignore_ascii_case(text.trim());
        let found = NAMES.into_iter().find(|(_, name, other)| is_typed(name) || is_typed(other));
        found.map(|(restart, ..)| restart).ok_or_else(|| {
            Error::invalid(format!("a restart is hour, day, month, year or never, not {text:?}"))
        })
    }
}

impl fmt::Display for Restart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(NAMES[*self as usize].1)
    }
}

/// The span of time that has one counter. What the restart ignores is zero, and later ones sort higher.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Period {
    restart: u8,
    year: i16,
    month: i8,
    day: i8,
    hour: i8,
}

impl Period {
    #[inline]
    pub fn of(time: DateTime, restart: Restart) -> Self {
        let part = |from: Restart, value: i8| if restart.is_coarser_than(from) { 0 } else { value };
        Self {
            restart: restart as u8,
            year: if restart == Restart::Never { 0 } else { time.year() },
            month: part(Restart::Month, time.month()),
            day: part(Restart::Day, time.day()),
            hour: part(Restart::Hour, time.hour()),
        }
    }

    /// As in ISO 8601, such as `2026-12-25`. `None` for a series that never restarts.
    pub fn name(&self) -> Option<String> {
        let Self { restart, year, month, day, hour } = self;
        let whole = format!("{year:04}-{month:02}-{day:02}T{hour:02}");
        (*restart > 0).then(|| whole[..1 + 3 * usize::from(*restart)].to_owned())
    }
}

/// A part of a date that always has the same number of digits.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum DateField {
    Year,
    ShortYear,
    Month,
    Day,
    DayOfYear,
    Hour,
    Minute,
    Second,
}

/// In the order of [`DateField`].
const DATE_LETTERS: &str = "YymdjHMS";

impl DateField {
    /// By its letter in `strftime`.
    pub fn named(letter: char) -> Option<Self> {
        use DateField::*;
        let all = [Year, ShortYear, Month, Day, DayOfYear, Hour, Minute, Second];
        DATE_LETTERS.find(letter).map(|at| all[at])
    }

    pub fn letter(self) -> char {
        char::from(DATE_LETTERS.as_bytes()[self as usize])
    }

    pub fn width(self) -> usize {
        match self {
            Self::Year => 4,
            Self::DayOfYear => 3,
            _ => 2,
        }
    }

    /// The years that it can tell apart.
    pub fn years(self) -> RangeInclusive<i16> {
        if self == Self::ShortYear { 2000..=2099 } else { 0..=9999 }
    }

    #[inline]
    pub fn of(self, time: DateTime) -> i16 {
        match self {
            Self::Year => time.year(),
            Self::ShortYear => time.year() % 100,
            Self::Month => time.month().into(),
            Self::Day => time.day().into(),
            Self::DayOfYear => time.day_of_year(),
            Self::Hour => time.hour().into(),
            Self::Minute => time.minute().into(),
            Self::Second => time.second().into(),
        }
    }
}

/// The shortest period that these fields tell from every other.
pub(crate) fn identified_by(fields: &[DateField]) -> Restart {
    use DateField::*;
    let has = |field: DateField| fields.contains(&field);
    let has_day = has(DayOfYear) || (has(Month) && has(Day));
    if !has(Year) && !has(ShortYear) {
        Restart::Never
    } else if has_day && has(Hour) {
        Restart::Hour
    } else if has_day {
        Restart::Day
    } else if has(Month) {
        Restart::Month
    } else {
        Restart::Year
    }
}

/// A time that has all of these values, if there is one.
pub(crate) fn time_with(values: &[(DateField, i16)]) -> Option<DateTime> {
    use DateField::*;
    let value = |field: DateField| {
        values.iter().find(|(given, _)| *given == field).map(|(_, value)| *value)
    };
    let small = |field: DateField, default: i16| i8::try_from(value(field).unwrap_or(default)).ok();
    // With no year given this is a leap year, which has every day.
    let year = value(Year).unwrap_or(2000 + value(ShortYear).unwrap_or(0));
    let date = match value(DayOfYear) {
        Some(day) => Date::new(year, 1, 1).ok()?.with().day_of_year(day).build().ok()?,
        None => Date::new(year, small(Month, 1)?, small(Day, 1)?).ok()?,
    };
    let clock = jiff::civil::Time::new(small(Hour, 0)?, small(Minute, 0)?, small(Second, 0)?, 0);
    let time = date.to_datetime(clock.ok()?);
    let agrees = |(field, value): &(DateField, i16)| {
        field.of(time) == *value && field.years().contains(&year)
    };
    values.iter().all(agrees).then_some(time)
}
