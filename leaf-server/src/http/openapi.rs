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
        for (method, id) in route.operations {
            description["paths"][route.path][method.to_lowercase()] = operation(route, id);
        }
    }
    description
}

fn operation(route: &Route, id: &str) -> Value {
    let in_path =
        route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let mut parameters = Vec::from_iter(in_path.map(
        |name| json!({ "name": name, "in": "path", "required": true, "schema": schema("Key") }),
    ));
    let responses = Map::from_iter(route.replies.iter().map(|it| (it.0.to_string(), response(it))));
    let mut operation =
        json!({ "operationId": id, "summary": route.summary, "responses": responses });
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
