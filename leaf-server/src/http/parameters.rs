//! A request's parameters, wherever the client put them. None is passed over, since a client that
//! asked for 5,000 IDs and got the default would count on into another's range.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::Value;

use crate::{problem::Problem, whole_number};

/// No route has more than three. The rest is room for what tinyid's clients and proxies add.
const MAX_PARAMETERS: usize = 64;

pub(super) struct Parameter {
    pub name: &'static str,
    pub about: &'static str,
    /// The lowest and the highest value of a number.
    pub range: Option<(i64, i64)>,
    pub default: Option<i64>,
}

impl Parameter {
    pub const fn text(name: &'static str, about: &'static str) -> Self {
        Self { name, about, range: None, default: None }
    }

    /// One that is required, unless it is given a default.
    pub const fn number(name: &'static str, about: &'static str, least: i64, most: u64) -> Self {
        Self { name, about, range: Some((least, most as i64)), default: None }
    }

    pub const fn or(self, default: i64) -> Self {
        Self { default: Some(default), ..self }
    }

    pub fn is_required(&self) -> bool {
        self.range.is_some() && self.default.is_none()
    }
}

#[derive(Default)]
pub(super) struct Parameters(BTreeMap<String, String>);

impl Parameters {
    /// The body is told apart by its first character, since `curl -d` calls everything a form.
    pub fn read(query: &str, body: &[u8]) -> Result<Self, Problem> {
        let in_query = form_urlencoded::parse(query.as_bytes()).into_owned();
        match body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii() {
            b"null" => Self::from_pairs(in_query),
            json @ [b'{', ..] => {
                let Members(members) = serde_json::from_slice(json).map_err(|why| {
                    Problem::bad_input(format_args!("the body is not JSON: {why}"))
                })?;
                let in_body =
                    members.into_iter().filter_map(|(name, value)| Some((name, as_text(value)?)));
                Self::from_pairs(in_query.chain(in_body))
            }
            form => Self::from_pairs(in_query.chain(form_urlencoded::parse(form).into_owned())),
        }
    }

    /// For a route that passes over its query. Only a wish for more IDs would mislead the client.
    pub fn without_an_amount(query: &str) -> Result<Self, Problem> {
        let mut names = form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name);
        match names.find(|name| name == "count" || name == "size") {
            Some(name) => Err(Problem::bad_input(format_args!(
                "this route takes no {name}: for many IDs, use POST /v1/keys/KEY/ids"
            ))),
            None => Ok(Self::default()),
        }
    }

    /// Stops reading at the limit, because a tinyid route gets here before its token is checked.
    fn from_pairs(pairs: impl Iterator<Item = (String, String)>) -> Result<Self, Problem> {
        let mut values = BTreeMap::new();
        for (index, (name, value)) in pairs.enumerate() {
            if index == MAX_PARAMETERS {
                return Err(Problem::bad_input(format_args!(
                    "a request has {MAX_PARAMETERS} parameters at most"
                )));
            }
            if values.get(&name).is_some_and(|earlier| *earlier != value) {
                return Err(Problem::bad_input(format_args!("{name:?} is given twice")));
            }
            values.insert(name, value);
        }
        Ok(Self(values))
    }

    pub fn refuse_all_but(self, known: &[Parameter]) -> Result<Self, Problem> {
        let is_known = |name: &str| known.iter().any(|parameter| parameter.name == name);
        let Some(unknown) = self.0.keys().find(|name| !is_known(name)) else { return Ok(self) };
        let names: Vec<_> = known.iter().map(|parameter| format!("`{}`", parameter.name)).collect();
        let expected = if names.is_empty() { "none".to_owned() } else { names.join(" or ") };
        Err(Problem::bad_input(format_args!("unknown parameter {unknown:?}, expected {expected}")))
    }

    pub fn text(&self, parameter: &Parameter) -> Option<&str> {
        self.0.get(parameter.name).map(String::as_str)
    }

    pub fn number(&self, parameter: &Parameter) -> Result<u64, Problem> {
        let text = self.text(parameter);
        let (least, most) = parameter.range.unwrap_or((0, i64::MAX));
        if let Some(number) = text.map_or(parameter.default, whole_number)
            && (least..=most).contains(&number)
        {
            return Ok(number.cast_unsigned());
        }
        let given = text.map_or("and is missing".into(), |text| format!("not {text:?}"));
        Err(Problem::bad_input(format_args!(
            "{} must be a whole number from {least} to {most}, {given}",
            parameter.name
        )))
    }
}

/// A JSON object as it was written. A map would keep only the last of two members with one name.
#[derive(Default)]
struct Members(Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Members {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some(member) = object.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

fn as_text(value: Value) -> Option<String> {
    const LAST_EXACT: f64 = (1_u64 << 53) as f64;
    match value {
        Value::Null => None,
        Value::String(text) => Some(text),
        Value::Number(number) if number.is_f64() && number.as_f64()?.abs() < LAST_EXACT => {
            Some(number.as_f64()?.to_string())
        }
        other => Some(other.to_string()),
    }
}
