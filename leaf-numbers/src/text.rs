//! From a time and a counter's digits to text, and back.

use jiff::civil::DateTime;

use crate::{
    alphabet::value_of,
    calendar::{DateField, time_with},
    check::check_digit,
    pattern::{Counter, MAX_WIDTH, Part, Pattern},
};

impl Pattern {
    /// As bytes, since pushing one character at a time would take most of a call's time.
    pub fn write(&self, time: DateTime, counter: &[u16]) -> String {
        let alphabet = self.counter.alphabet;
        let symbols = self.counter.alphabet.symbols();
        let mut text: Vec<u8> = Vec::with_capacity(self.source.len() + MAX_WIDTH);
        let mut checked: Vec<u16> = Vec::new();
        for part in &self.parts {
            let digits: &[u16] = match *part {
                Part::Literal(character) if character.is_ascii() => {
                    text.push(character as u8);
                    continue;
                }
                Part::Literal(character) => {
                    text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                    continue;
                }
                Part::Date(field) => {
                    let value = field.of(time).unsigned_abs();
                    &[value / 1000, value / 100 % 10, value / 10 % 10, value % 10]
                        [4 - field.width()..]
                }
                Part::Counter => counter,
                Part::Check => &[check_digit(alphabet, &checked)],
            };
            text.extend(digits.iter().map(|digit| symbols[usize::from(*digit)]));
            if self.has_check {
                checked.extend_from_slice(digits);
            }
        }
        String::from_utf8(text).expect("literals and symbols are whole characters")
    }

    /// Gives a time that fits the text, and the counter's digits. The error is the reason.
    pub fn read(&self, text: &str) -> Result<(DateTime, Vec<u16>), String> {
        let typed: Vec<char> = text.trim().chars().map(plain).collect();
        let others: usize = self.parts.iter().map(|part| part.width(0)).sum();
        let most = self.counter.width.unwrap_or(MAX_WIDTH);
        let wrong_length = || {
            let least = others + self.counter.width.unwrap_or(1);
            let upper = if least < others + most {
                format!(" to {}", others + most)
            } else {
                String::new()
            };
            format!("it has {} characters, and should have {least}{upper}", typed.len())
        };
        let width = typed.len().checked_sub(others).filter(|width| (1..=most).contains(width));
        let width = width.ok_or_else(wrong_length)?;
        if self.counter.width.is_none_or(|full| full == width) {
            return self.read_with_width(&typed, width);
        }

        // A spreadsheet drops the zeros at the start of a text that is all digits.
        let may_lack_zeros = self.parts[0] == Part::Counter
            && typed[0] != '0'
            && typed.iter().all(char::is_ascii_digit);
        let narrower = Counter { width: Some(width), ..self.counter };
        let read = if may_lack_zeros {
            self.read_with_width(&[vec!['0'; most - width], typed.clone()].concat(), most)
        } else if narrower.is_too_small_to_hide() {
            return Err(wrong_length());
        } else {
            self.read_with_width(&typed, width)
        };
        read.map_err(|_| wrong_length())
    }

    fn read_with_width(
        &self,
        typed: &[char],
        counter_width: usize,
    ) -> Result<(DateTime, Vec<u16>), String> {
        let alphabet = self.counter.alphabet;
        let mut checked: Vec<u16> = Vec::new();
        let mut counter: Vec<u16> = Vec::new();
        let mut values: Vec<(DateField, i16)> = Vec::new();
        let mut at = 0;
        for part in &self.parts {
            let places = at..at + part.width(counter_width);
            at = places.end;
            let digit = |place: usize| {
                let is_allowed = |digit: &u16| *digit < 10 || !matches!(part, Part::Date(_));
                let digit = alphabet.digit(typed[place]).filter(is_allowed);
                digit.ok_or_else(|| format!("character {} cannot be {:?}", place + 1, typed[place]))
            };
            if let Part::Literal(expected) = *part {
                if !plain(expected).to_lowercase().eq(typed[at - 1].to_lowercase()) {
                    return Err(format!("character {at} should be {expected:?}"));
                }
                continue;
            }
            let digits = places.map(digit).collect::<Result<Vec<u16>, String>>()?;
            match *part {
                Part::Date(field) => {
                    values.push((field, value_of(&digits, 10).unwrap_or(0) as i16))
                }
                Part::Counter => counter.clone_from(&digits),
                _ if digits == [check_digit(alphabet, &checked)] => {}
                _ => return Err("its check digit does not fit, so it is mistyped".into()),
            }
            checked.extend(digits);
        }
        if self.counter.width.is_none() && counter.first() == Some(&0) {
            return Err("its counter starts with 0".into());
        }
        Ok((time_with(&values).ok_or("there is no such date")?, counter))
    }
}

impl Part {
    fn width(self, counter_width: usize) -> usize {
        match self {
            Self::Literal(_) | Self::Check => 1,
            Self::Date(field) => field.width(),
            Self::Counter => counter_width,
        }
    }
}

/// Undoes what word processors and East Asian keyboards make of ASCII.
fn plain(typed: char) -> char {
    match typed {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{a0}' | '\u{3000}' => ' ',
        '\u{ff01}'..='\u{ff5e}' => char::from((u32::from(typed) - 0xfee0) as u8),
        _ => typed,
    }
}
