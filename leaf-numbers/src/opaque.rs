use std::fmt;

use leaf_core::{Error, MAX_ID, Result};

use crate::{
    Secret,
    alphabet::{value_of, write_digits},
    cipher::{Cipher, MIN_VALUES},
};

/// Maps the IDs that you store to public ones, and back. No two IDs get the same public one.
///
/// Without the secret, public IDs show neither their order nor how many there are. This is no
/// access control: every public ID in range decodes to some ID, so check who may see that row.
///
/// ```
/// # use leaf_numbers::{Opaque, Secret};
/// # let secret = Secret::new("9f2c41d7e08b5a36c1d4")?;
/// let orders = Opaque::new(&secret, "orders")?;
/// let public = orders.encode(42)?;
/// assert_eq!(orders.decode(public)?, 42);
///
/// let for_javascript = Opaque::up_to(&secret, "orders", (1 << 53) - 1)?;
/// assert!(for_javascript.encode(42)? < 1 << 53);
/// # Ok::<(), leaf_core::Error>(())
/// ```
pub struct Opaque {
    cipher: Cipher,
    name: String,
    ceiling: i64,
}

type Direction = fn(&Cipher, &str, &mut [u16]) -> Result<()>;

impl Opaque {
    /// A mapping of every ID. Each `name` has its own, so one secret can serve many tables.
    ///
    /// # Errors
    /// As [`up_to`](Self::up_to).
    pub fn new(secret: &Secret, name: &str) -> Result<Self> {
        Self::up_to(secret, name, MAX_ID)
    }

    /// A mapping in which both kinds of ID are from 1 to `ceiling`, which can never change.
    ///
    /// # Errors
    /// `InvalidInput` if the ceiling is below 999,999, or the name is no valid key.
    pub fn up_to(secret: &Secret, name: &str, ceiling: i64) -> Result<Self> {
        if ceiling < MIN_VALUES.cast_signed() - 1 {
            return Err(Error::invalid(format!(
                "the ceiling must be 999999 or more, not {ceiling}"
            )));
        }
        let name = leaf_core::Key::new(name)?.to_string();
        Ok(Self { cipher: Cipher::new(secret, 2)?, name, ceiling: ceiling.min(MAX_ID) })
    }

    /// The public form of an ID.
    ///
    /// # Errors
    /// `InvalidInput` unless the ID is from 1 to the ceiling.
    pub fn encode(&self, id: i64) -> Result<i64> {
        self.walk(id, Cipher::encrypt)
    }

    /// The ID behind a public one.
    ///
    /// # Errors
    /// `InvalidInput` unless the public ID is from 1 to the ceiling.
    pub fn decode(&self, public_id: i64) -> Result<i64> {
        self.walk(public_id, Cipher::decrypt)
    }

    /// The cipher permutes whole bits, so this repeats it until the value is in range again. Half
    /// of all values or more are, and the cycle at worst leads back to `start`.
    fn walk(&self, start: i64, step: Direction) -> Result<i64> {
        let range = 1..=self.ceiling;
        if !range.contains(&start) {
            return Err(Error::invalid(format!(
                "an ID is from 1 to {}, not {start}",
                self.ceiling
            )));
        }
        let mut bits: Vec<u16> = vec![0; self.ceiling.ilog2() as usize + 1];
        write_digits(start.cast_unsigned(), 2, &mut bits);
        loop {
            step(&self.cipher, &self.name, &mut bits)?;
            if let Some(value) = value_of(&bits, 2).filter(|value| range.contains(value)) {
                return Ok(value);
            }
        }
    }
}

impl fmt::Debug for Opaque {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Opaque").field("name", &self.name).finish_non_exhaustive()
    }
}
