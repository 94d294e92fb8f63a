//! The part of JSON Schema that the OpenAPI description uses. Any other keyword fails the test.

use regex::Regex;
use serde_json::Value;

/// References in `schema` point into `document`.
pub fn validate(document: &Value, schema: &Value, value: &Value) -> Result<(), String> {
    if *schema == true {
        return Ok(());
    }
    for (keyword, rule) in schema.as_object().expect("a schema") {
        let rules = || rule.as_array().unwrap().iter();
        let matches = || rules().filter(|one| validate(document, one, value).is_ok()).count();
        let limit = || rule.as_f64().unwrap();
        let holds = match (keyword.as_str(), value) {
            ("$ref", _) => {
                let pointer = rule.as_str().unwrap().trim_start_matches('#');
                validate(document, document.pointer(pointer).expect(pointer), value)?;
                true
            }
            ("anyOf", _) => matches() > 0,
            ("oneOf", _) => matches() == 1,
            ("const", _) => rule == value,
            ("type", _) if rule.is_array() => rules().any(|name| has_type(value, name)),
            ("type", _) => has_type(value, rule),
            ("required", Value::Object(fields)) => {
                rules().all(|name| fields.contains_key(name.as_str().unwrap()))
            }
            ("properties", Value::Object(fields)) => {
                for (name, field) in fields {
                    if let Some(its_schema) = rule.get(name) {
                        validate(document, its_schema, field)?;
                    }
                }
                true
            }
            ("additionalProperties", Value::Object(fields)) => {
                *rule == true || fields.keys().all(|name| schema["properties"].get(name).is_some())
            }
            ("items", Value::Array(items)) => {
                items.iter().try_for_each(|item| validate(document, rule, item))?;
                true
            }
            ("minItems", Value::Array(items)) => items.len() as f64 >= limit(),
            ("maxItems", Value::Array(items)) => items.len() as f64 <= limit(),
            ("pattern", Value::String(text)) => {
                Regex::new(rule.as_str().unwrap()).unwrap().is_match(text)
            }
            ("minLength", Value::String(text)) => text.chars().count() as f64 >= limit(),
            ("maxLength", Value::String(text)) => text.chars().count() as f64 <= limit(),
            ("minimum", Value::Number(number)) => number.as_f64().unwrap() >= limit(),
            ("maximum", Value::Number(number)) => number.as_f64().unwrap() <= limit(),
            // Each of these says nothing about a value of another type.
            ("required" | "properties" | "additionalProperties", _)
            | ("items" | "minItems" | "maxItems", _)
            | ("pattern" | "minLength" | "maxLength" | "minimum" | "maximum", _) => true,
            ("description" | "default" | "format", _) => true,
            _ => panic!("the test does not know the keyword {keyword:?}"),
        };
        if !holds {
            return Err(format!("{value} breaks {keyword}: {rule}"));
        }
    }
    Ok(())
}

fn has_type(value: &Value, name: &Value) -> bool {
    match name.as_str().unwrap() {
        "null" => value.is_null(),
        "boolean" => value.is_boolean(),
        "integer" => value.is_i64() || value.is_u64(),
        "number" => value.is_number(),
        "string" => value.is_string(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        other => panic!("{other:?} is not a type"),
    }
}
