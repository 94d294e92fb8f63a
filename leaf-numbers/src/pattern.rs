//! The pattern language.
//!
//! Every part but a bare `{n}` has a fixed width, and there is one counter. So a text's length
//! alone says where each part is, and no pattern that is accepted can be read in two ways.

use leaf_core::{Error, MAX_ID, Result};

use crate::{
    Restart,
    alphabet::Alphabet,
    calendar::{DateField, identified_by},
    cipher::MIN_VALUES,
};

const MAX_CHARS: usize = 100;
pub(crate) const MAX_WIDTH: usize = 20;
const EXAMPLE: &str = "ORD-{date:%Y%m%d}-{n:6}";

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Part {
    Literal(char),
    Date(DateField),
    Counter,
    Check,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Counter {
    pub alphabet: Alphabet,
    pub width: Option<usize>,
    pub is_opaque: bool,
}

#[derive(Debug)]
pub(crate) struct Pattern {
    pub source: String,
    pub parts: Vec<Part>,
    pub counter: Counter,
    pub has_check: bool,
}

/// What is wrong with a field, and one that would do.
type Fault = (String, &'static str);

impl Counter {
    /// How many values the width has room for, with zero.
    pub fn values(&self) -> Option<u64> {
        u64::from(self.alphabet.radix()).checked_pow(self.width? as u32)
    }

    pub fn ceiling(&self) -> Option<i64> {
        let highest = self.values().and_then(|values| i64::try_from(values - 1).ok());
        self.width.map(|_| highest.unwrap_or(MAX_ID))
    }

    pub fn is_too_small_to_hide(&self) -> bool {
        self.is_opaque
            && (self.width.is_none() || self.values().is_some_and(|values| values < MIN_VALUES))
    }

    fn canonical(&self) -> String {
        let name = if self.is_opaque { "opaque" } else { "n" };
        let width = self.width.map(|width| format!(":{width}")).unwrap_or_default();
        match self.alphabet {
            Alphabet::Decimal => format!("{{{name}{width}}}"),
            other => format!("{{{name}{width}:base{}}}", other.radix()),
        }
    }

    fn parse(is_opaque: bool, arguments: Option<&str>) -> Result<Self, Fault> {
        let example = if is_opaque { "{opaque:8:base32}" } else { "{n:6:base32}" };
        let mut words = arguments
            .into_iter()
            .flat_map(|arguments| arguments.split(':'))
            .map(str::trim)
            .peekable();
        let width =
            words.next_if(|word| word.starts_with(|c: char| c.is_ascii_digit())).map(|word| {
                let width = word.parse().ok().filter(|width| (1..=MAX_WIDTH).contains(width));
                width.ok_or_else(|| {
                    (format!("a width is from 1 to {MAX_WIDTH}, not {word:?}"), example)
                })
            });
        let alphabet =
            match (words.next().map_or(Some(Alphabet::Decimal), Alphabet::named), words.next()) {
                (Some(alphabet), None) => alphabet,
                _ => {
                    return Err((
                        "a counter takes a width, and then base32 or base62".into(),
                        example,
                    ));
                }
            };
        let counter = Self { alphabet, width: width.transpose()?, is_opaque };
        if counter.is_too_small_to_hide() {
            let why = "an opaque field needs a width with room for a million values";
            return Err((why.into(), "{opaque:6} or {opaque:4:base32}"));
        }
        Ok(counter)
    }
}

impl Pattern {
    pub fn parse(source: &str, restart: Restart) -> Result<Self> {
        let refuse = |why: &str, example: &str| {
            let shown: String = source.chars().take(MAX_CHARS).collect();
            Error::invalid(format!("the pattern {shown:?} {why}; this works: {example}"))
        };
        if source.chars().count() > MAX_CHARS {
            return Err(refuse(&format!("has more than {MAX_CHARS} characters"), EXAMPLE));
        }
        if source.trim() != source {
            return Err(refuse("starts or ends with a space, which is lost in retyping", EXAMPLE));
        }
        let mut reader = Reader::default();
        let mut rest = source;
        while !rest.is_empty() {
            let place = source[..source.len() - rest.len()].chars().count() + 1;
            rest = reader.read_one(rest).map_err(|(why, example)| {
                refuse(&format!("is wrong at character {place}: {why}"), example)
            })?;
        }
        let Reader { parts, counter } = reader;
        let counter = counter.ok_or_else(|| refuse("has no counter", EXAMPLE))?;
        let has_check = parts.contains(&Part::Check);
        let pattern = Self { source: source.to_owned(), parts, counter, has_check };
        let fields: Vec<_> = pattern.date_fields().collect();
        let identified = identified_by(&fields);
        if fields.contains(&DateField::DayOfYear) && identified == Restart::Never {
            return Err(refuse("has %j without its year", "{date:%Y%j}-{n:6}"));
        }
        if identified.is_coarser_than(restart) {
            let date = &"%Y%m%d%H"[..2 * restart as usize];
            let why = format!(
                "does not say which {restart} it is, so each {restart} would repeat numbers"
            );
            return Err(refuse(&why, &format!("{{date:{date}}}-{{n:6}}")));
        }
        Ok(pattern)
    }

    /// One spelling for all the patterns that give the same texts.
    pub fn canonical(&self) -> String {
        let mut text = String::new();
        let are_dates = |a: &Part, b: &Part| matches!((a, b), (Part::Date(_), Part::Date(_)));
        for run in self.parts.chunk_by(are_dates) {
            match run[0] {
                Part::Literal(brace @ ('{' | '}')) => text.extend([brace, brace]),
                Part::Literal(character) => text.push(character),
                Part::Counter => text += &self.counter.canonical(),
                Part::Check => text += "{check}",
                Part::Date(_) => {
                    text += "{date:";
                    for part in run {
                        if let Part::Date(field) = part {
                            text.extend(['%', field.letter()]);
                        }
                    }
                    text += "}";
                }
            }
        }
        text
    }

    pub fn date_fields(&self) -> impl Iterator<Item = DateField> {
        self.parts
            .iter()
            .filter_map(|part| if let Part::Date(field) = part { Some(*field) } else { None })
    }
}

#[derive(Default)]
struct Reader {
    parts: Vec<Part>,
    counter: Option<Counter>,
}

impl Reader {
    /// Reads a character or a field, and gives what is left.
    fn read_one<'a>(&mut self, text: &'a str) -> Result<&'a str, Fault> {
        let mut chars = text.chars();
        match (chars.next(), chars.as_str()) {
            (Some(brace @ ('{' | '}')), rest) if rest.starts_with(brace) => {
                self.parts.push(Part::Literal(brace));
                Ok(&rest[1..])
            }
            (Some('{'), rest) => {
                let (field, rest) =
                    rest.split_once('}').ok_or(("this { is not closed".into(), EXAMPLE))?;
                self.read_field(field).map(|()| rest)
            }
            (Some('}'), _) => {
                Err(("this } closes nothing, and a literal one is }}".into(), EXAMPLE))
            }
            (Some(character), rest) => self.literal(character).map(|()| rest),
            (None, rest) => Ok(rest),
        }
    }

    fn literal(&mut self, character: char) -> Result<(), Fault> {
        if character.is_control() {
            return Err(("this is a control character".into(), EXAMPLE));
        }
        self.parts.push(Part::Literal(character));
        Ok(())
    }

    fn read_field(&mut self, field: &str) -> Result<(), Fault> {
        let (name, arguments) =
            field.split_once(':').map_or((field, None), |(name, rest)| (name, Some(rest)));
        if self.parts.contains(&Part::Check) || (name == "check" && self.counter.is_none()) {
            return Err(("{check} must be the last field".into(), "{n:6}{check}"));
        }
        match (name.trim(), arguments) {
            ("n" | "opaque", _) if self.counter.is_some() => {
                return Err(("this is a second counter".into(), EXAMPLE));
            }
            (name @ ("n" | "opaque"), _) => {
                self.counter = Some(Counter::parse(name == "opaque", arguments)?);
                self.parts.push(Part::Counter);
            }
            ("date", Some(format)) if format.contains('%') => self.read_date(format.trim())?,
            ("date", _) => return Err(("a date needs a format with %".into(), "{date:%Y%m%d}")),
            ("check", None) if self.counter.is_some() => self.parts.push(Part::Check),
            _ => {
                return Err((
                    format!("the fields are n, opaque, date and check, not {field:?}"),
                    EXAMPLE,
                ));
            }
        }
        Ok(())
    }

    fn read_date(&mut self, format: &str) -> Result<(), Fault> {
        let mut chars = format.chars();
        while let Some(character) = chars.next() {
            if character != '%' {
                self.literal(character)?;
                continue;
            }
            match chars.next().unwrap_or(' ') {
                '%' => self.literal('%')?,
                'F' => self.read_date("%Y-%m-%d")?,
                'T' => self.read_date("%H:%M:%S")?,
                letter => {
                    self.parts.push(Part::Date(DateField::named(letter).ok_or_else(|| {
                        let why = format!(
                            "a date takes %Y %y %m %d %j %H %M %S %F and %T, not %{letter}"
                        );
                        (why, "{date:%Y%m%d}")
                    })?))
                }
            }
        }
        Ok(())
    }
}
