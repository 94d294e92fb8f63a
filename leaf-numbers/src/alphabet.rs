//! The symbols that a counter is written in.

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Alphabet {
    Decimal,
    /// Crockford's, which has no I, L, O or U.
    Base32,
    Base62,
}

impl Alphabet {
    pub fn named(name: &str) -> Option<Self> {
        [("base10", Self::Decimal), ("base32", Self::Base32), ("base62", Self::Base62)]
            .into_iter()
            .find_map(|(known, alphabet)| (known == name).then_some(alphabet))
    }

    pub fn symbols(self) -> &'static [u8] {
        match self {
            Self::Decimal => b"0123456789",
            Self::Base32 => b"0123456789ABCDEFGHJKMNPQRSTVWXYZ",
            Self::Base62 => b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz",
        }
    }

    pub fn radix(self) -> u16 {
        self.symbols().len() as u16
    }

    /// The value of a symbol, as people retype it.
    pub fn digit(self, typed: char) -> Option<u16> {
        let symbol = match (self, typed.to_ascii_uppercase()) {
            (Self::Base32, 'O') => '0',
            (Self::Base32, 'I' | 'L') => '1',
            (Self::Base32, upper) => upper,
            _ => typed,
        };
        self.symbols().iter().position(|known| char::from(*known) == symbol).map(|at| at as u16)
    }
}

/// Fills `digits` with the lowest digits of `value`, the most significant first.
#[inline]
pub(crate) fn write_digits(mut value: u64, radix: u16, digits: &mut [u16]) {
    for digit in digits.iter_mut().rev() {
        // Dividing by a constant is several times faster.
        let rest = if radix == 10 { value / 10 } else { value / u64::from(radix) };
        *digit = (value - rest * u64::from(radix)) as u16;
        value = rest;
    }
}

/// `None` if the value is beyond an `i64`.
pub(crate) fn value_of(digits: &[u16], radix: u16) -> Option<i64> {
    let add = |sum: i64, digit: &u16| sum.checked_mul(radix.into())?.checked_add((*digit).into());
    digits.iter().try_fold(0, add)
}
