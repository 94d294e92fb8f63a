//! FF1, the format-preserving cipher of NIST SP 800-38G.

use aes::{
    Aes256,
    cipher::{BlockCipherEncrypt, KeyInit},
};
use fpe::ff1::{FF1, FlexibleNumeralString, NumeralStringError};
use leaf_core::{Error, Result};

use crate::Secret;

/// The standard takes no smaller domain.
pub(crate) const MIN_VALUES: u64 = 1_000_000;

pub(crate) struct Cipher<Aes = Aes256>(FF1<Aes>);

impl Cipher {
    pub fn new(secret: &Secret, radix: u16) -> Result<Self> {
        Self::with_key(&secret.derive("leaf-numbers ff1"), radix)
    }
}

impl<Aes: BlockCipherEncrypt + Clone + KeyInit> Cipher<Aes> {
    fn with_key(key: &[u8], radix: u16) -> Result<Self> {
        FF1::new(key, radix.into()).map(Self).map_err(|why| Error::invalid(why.to_string()))
    }

    pub fn encrypt(&self, tweak: &str, digits: &mut [u16]) -> Result<()> {
        store(self.0.encrypt(tweak.as_bytes(), &digits.to_vec().into()), digits)
    }

    pub fn decrypt(&self, tweak: &str, digits: &mut [u16]) -> Result<()> {
        store(self.0.decrypt(tweak.as_bytes(), &digits.to_vec().into()), digits)
    }
}

fn store(
    result: Result<FlexibleNumeralString, NumeralStringError>,
    digits: &mut [u16],
) -> Result<()> {
    digits.copy_from_slice(&Vec::from(result.map_err(|why| Error::invalid(why.to_string()))?));
    Ok(())
}

#[cfg(test)]
mod tests {
    use aes::{Aes128, Aes192};

    use super::*;

    const KEY: [u128; 2] = [0x2B7E151628AED2A6ABF7158809CF4F3C, 0xEF4359D8D580AA4F7F036D6F04FC6A94];
    const SAMPLES: [(u16, &str, &str); 3] = [
        (10, "", "0123456789"),
        (10, "9876543210", "0123456789"),
        (36, "7777pqrs777", "0123456789abcdefghi"),
    ];

    fn check<Aes: BlockCipherEncrypt + Clone + KeyInit>(key_bytes: usize, expected: [&str; 3]) {
        let key = KEY.map(u128::to_be_bytes).concat();
        let digits =
            |text: &str| text.chars().map(|c| c.to_digit(36).unwrap() as u16).collect::<Vec<_>>();
        for ((radix, tweak, plain), expected) in SAMPLES.into_iter().zip(expected) {
            let cipher = Cipher::<Aes>::with_key(&key[..key_bytes], radix).unwrap();
            let mut text = digits(plain);
            cipher.encrypt(tweak, &mut text).unwrap();
            assert_eq!(text, digits(expected));
            cipher.decrypt(tweak, &mut text).unwrap();
            assert_eq!(text, digits(plain));
        }
    }

    #[test]
    fn the_nine_samples_of_nist() {
        check::<Aes128>(16, ["2433477484", "6124200773", "a9tv40mll9kdu509eum"]);
        check::<Aes192>(24, ["2830668132", "2496655549", "xbj3kv35jrawxv32ysr"]);
        check::<Aes256>(32, ["6657667009", "1001623463", "xs8a0azh2avyalyzuwd"]);
    }
}
