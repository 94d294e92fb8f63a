use std::{fmt::Display, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A key, or a number that JavaScript would round, as a JSON string.
#[derive(Clone, Debug)]
pub struct Text<T>(pub T);

impl<T: Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(de::Error::custom)
    }
}

#[cfg(feature = "schemars")]
mod schema {
    use std::{borrow::Cow, num::NonZeroU64};

    use leaf_core::Key;
    use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

    use super::Text;

    impl JsonSchema for Text<Key> {
        fn schema_name() -> Cow<'static, str> {
            "Key".into()
        }

        fn json_schema(_: &mut SchemaGenerator) -> Schema {
            json_schema!({
                "type": "string",
                "pattern": r"^[^\s\x00-\x1f\x7f-\x9f]([^\x00-\x1f\x7f-\x9f]*[^\s\x00-\x1f\x7f-\x9f])?$",
                "minLength": 1,
                "maxLength": 128,
                "description": "1 to 128 bytes of UTF-8, with no control characters and no space at either end",
            })
        }
    }

    macro_rules! numbers_are_ids {
        ($($number:ty),*) => {$(
            impl JsonSchema for Text<$number> {
                fn schema_name() -> Cow<'static, str> {
                    "Id".into()
                }

                fn json_schema(_: &mut SchemaGenerator) -> Schema {
                    json_schema!({
                        "type": "string",
                        "pattern": "^[0-9]{1,19}$",
                        "description": "A 64-bit number in a string, because many JSON readers round above 2^53",
                    })
                }
            }
        )*};
    }

    numbers_are_ids!(i64, u64, NonZeroU64);
}
