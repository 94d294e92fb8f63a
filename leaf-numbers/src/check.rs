//! The check digit. In each alphabet it catches any one wrong digit, and any swap of neighbours.

use crate::alphabet::Alphabet;

/// Damm's quasigroup of order 10, from his dissertation of 2004.
const DAMM: [&[u8; 10]; 10] = [
    b"0317598642",
    b"7092154863",
    b"4206871359",
    b"1750983426",
    b"6123045978",
    b"3674209581",
    b"5869720134",
    b"8945362017",
    b"9438617205",
    b"2581436790",
];

pub(crate) fn check_digit(alphabet: Alphabet, digits: &[u16]) -> u16 {
    match alphabet {
        Alphabet::Decimal => digits.iter().fold(0, |state: u16, digit| {
            u16::from(DAMM[usize::from(state)][usize::from(*digit)] - b'0')
        }),
        Alphabet::Base32 => digits.iter().fold(0, |state: u16, digit| times_x(state ^ digit)),
        Alphabet::Base62 => gumm(digits),
    }
}

/// In the field of 32 elements, whose modulus is x^5 + x^2 + 1.
fn times_x(element: u16) -> u16 {
    if element < 16 { element << 1 } else { (element << 1) ^ 0b10_0101 }
}

/// No field has 62 elements, so this is Gumm's scheme on the symmetries of a 31-gon. The digit
/// `d` is the map `t -> d + t` below 31, and `t -> d - t` from there on.
fn gumm(digits: &[u16]) -> u16 {
    const SIDES: i32 = 31;
    let (mut sign, mut shift): (i32, i32) = (1, 0);
    for (digit, place) in
        digits.iter().map(|digit| i32::from(*digit)).zip((1..=digits.len() as i32).rev())
    {
        let (own_sign, own_shift) = (if digit < SIDES { 1 } else { -1 }, digit % SIDES);
        // The permutation (e, x) -> (e, e(1 - x)), applied once for each place from the right.
        let permuted = match own_sign {
            1 if place % 2 == 1 => 1 - own_shift,
            1 => own_shift,
            _ => own_shift - place,
        };
        (sign, shift) = (sign * own_sign, (shift + sign * permuted) % SIDES);
    }
    // The inverse, so that the product of all is the identity.
    ((-sign * shift).rem_euclid(SIDES) + if sign == 1 { 0 } else { SIDES }) as u16
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_wrong_digit_and_every_swap_is_caught() {
        assert_eq!(check_digit(Alphabet::Decimal, &[5, 7, 2]), 4);
        for alphabet in [Alphabet::Decimal, Alphabet::Base32, Alphabet::Base62] {
            let radix = alphabet.radix();
            let passes = |all: &[u16]| check_digit(alphabet, &all[..4]) == all[4];
            for (a, b) in (0..radix).flat_map(|a| (0..radix).map(move |b| (a, b))) {
                for digits in [[a, b, 7, 3], [9, a, b, 0], [4, 1, a, b]] {
                    let right = [&digits[..], &[check_digit(alphabet, &digits)]].concat();
                    for at in 0..5 {
                        let mut wrong = right.clone();
                        let mut swapped = right.clone();
                        wrong[at] = (a + b) % radix;
                        swapped.swap(at.max(1) - 1, at);
                        assert_eq!(passes(&wrong), wrong == right, "{wrong:?}");
                        assert_eq!(passes(&swapped), swapped == right, "{swapped:?}");
                    }
                }
            }
        }
    }
}
