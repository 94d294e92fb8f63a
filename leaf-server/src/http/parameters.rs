//! A request's parameters, wherever the client put them. None is passed over, since a client that
//! asked for 5,000 IDs and got the default would count on into another's range.

use serde_json::{Map, Value};

use crate::{problem::Problem, whole_number};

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
pub(super) struct Parameters(Vec<(String, String)>);

impl Parameters {
    /// The body is told apart by its first character, since `curl -d` calls everything a form.
    pub fn read(query: &str, body: &[u8]) -> Result<Self, Problem> {
        let mut all = Vec::from_iter(form_urlencoded::parse(query.as_bytes()).into_owned());
        match body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii() {
            b"null" => {}
            json @ [b'{', ..] => {
                let object: Map<String, Value> = serde_json::from_slice(json).map_err(|why| {
                    Problem::bad_input(format_args!("the body is not JSON: {why}"))
                })?;
                all.extend(
                    object.into_iter().filter_map(|(name, value)| Some((name, as_text(value)?))),
                );
            }
            form => all.extend(form_urlencoded::parse(form).into_owned()),
        }
        let is_contradicted = |(name, value): &&(String, String)| {
            all.iter().any(|it| it.0 == *name && it.1 != *value)
        };
        match all.iter().find(is_contradicted) {
            Some((name, _)) => Err(Problem::bad_input(format_args!("{name:?} is given twice"))),
            None => Ok(Self(all)),
        }
    }

    pub fn refuse_all_but(self, known: &[Parameter]) -> Result<Self, Problem> {
        let Some((stranger, _)) =
            self.0.iter().find(|(name, _)| known.iter().all(|it| it.name != name))
        else {
            return Ok(self);
        };
        let known = Vec::from_iter(known.iter().map(|it| format!("`{}`", it.name))).join(" or ");
        let known = if known.is_empty() { "none" } else { &known };
        Err(Problem::bad_input(format_args!("unknown parameter {stranger:?}, expected {known}")))
    }

    pub fn text(&self, parameter: &Parameter) -> Option<&str> {
        self.0.iter().find(|(name, _)| name == parameter.name).map(|(_, value)| value.as_str())
    }

    pub fn number(&self, parameter: &Parameter) -> Result<u64, Problem> {
        let (text, (least, most)) =
            (self.text(parameter), parameter.range.unwrap_or((0, i64::MAX)));
        let number =
            text.map_or(parameter.default, whole_number).filter(|it| (least..=most).contains(it));
        number.map(i64::cast_unsigned).ok_or_else(|| {
            let given = text.map_or("and is missing".into(), |text| format!("not {text:?}"));
            Problem::bad_input(format_args!(
                "{} must be a whole number from {least} to {most}, {given}",
                parameter.name
            ))
        })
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
