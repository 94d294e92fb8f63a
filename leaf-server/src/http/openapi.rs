//! The OpenAPI description, made from the routes.

use serde_json::{Map, Value, json};

use super::{
    parameters::Parameter,
    route::{Input, JSON, Login, Reply, Route},
};

/// All but the paths.
const OUTLINE: &str = include_str!("openapi_outline.json");

pub(super) fn description(routes: impl Iterator<Item = &'static Route>) -> Value {
    let mut description: Value = serde_json::from_str(OUTLINE).unwrap_or_default();
    for route in routes {
        for method in route.methods {
            description["paths"][route.path][method.to_lowercase()] = operation(route, method);
        }
    }
    description
}

fn operation(route: &Route, method: &str) -> Value {
    let in_path =
        route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let mut parameters = Vec::from_iter(in_path.map(
        |name| json!({ "name": name, "in": "path", "required": true, "schema": schema("Key") }),
    ));
    let responses = Map::from_iter(route.replies.iter().map(|it| (it.0.to_string(), response(it))));
    let mut operation = json!({ "operationId": id(route, method), "summary": route.summary, "responses": responses });
    operation["responses"]["default"] = json!({ "$ref": "#/components/responses/Problem" });
    match route.input {
        Input::Ignored => {}
        Input::Parameters(known) => parameters.extend(known.iter().map(in_query)),
        Input::Json(name) => {
            operation["requestBody"] =
                json!({ "required": true, "content": { JSON: { "schema": schema(name) } } });
        }
    }
    operation["parameters"] = parameters.into();
    if matches!(route.login, Login::NotNeeded | Login::Tinyid) {
        operation["security"] = json!([]);
    }
    operation
}

/// Generated clients have methods of these names, so a released one never changes.
fn id(route: &Route, method: &str) -> String {
    const RELEASED: [(&str, &str); 14] = [
        ("get_api_segment_get_key", "getId"),
        ("post_api_segment_get_key", "postId"),
        ("head_api_segment_get_key", "hasKey"),
        ("post_v1_keys_key_ids", "issueIds"),
        ("post_v1_keys_key_segments", "reserveSegment"),
        ("post_v1_keys_key_resume", "resumeKey"),
        ("get_v1_keys", "listKeys"),
        ("get_healthz", "health"),
        ("get_readyz", "readiness"),
        ("get_metrics", "metrics"),
        ("get_openapi_json", "openapi"),
        ("get", "status"),
        ("get_cache", "cache"),
        ("get_db", "db"),
    ];
    let words =
        route.path.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let made = words.fold(method.to_lowercase(), |id, word| format!("{id}_{word}"));
    RELEASED.iter().find(|(known, _)| *known == made).map_or(made, |(_, id)| (*id).to_owned())
}

fn in_query(parameter: &Parameter) -> Value {
    let Parameter { name, about, range, default } = parameter;
    let is_required = parameter.is_required();
    let mut schema = range.map_or(
        json!({ "type": "string" }),
        |(least, most)| json!({ "type": "integer", "minimum": least, "maximum": most }),
    );
    if let Some(default) = default {
        schema["default"] = json!(default);
    }
    json!({ "name": name, "in": "query", "description": about, "required": is_required, "schema": schema })
}

fn response(Reply(_, meaning, bodies): &Reply) -> Value {
    let mut response = json!({ "description": meaning });
    for (media_type, name) in *bodies {
        response["content"][media_type] = json!({ "schema": schema(name) });
    }
    response
}

fn schema(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}
