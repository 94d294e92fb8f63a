//! A problem, as each kind of client expects it.

use axum::{
    Json,
    http::{
        HeaderValue, StatusCode,
        header::{RETRY_AFTER, WWW_AUTHENTICATE},
    },
    response::{IntoResponse, Response},
};
use leaf_http::wire;

use super::{
    json, page,
    route::{Input, Login, Route},
    tinyid,
};
use crate::problem::Problem;

pub(super) fn response(route: &Route, problem: &Problem, is_browser: bool) -> Response {
    let (status, code) = problem.status_and_code();
    // Only this status makes a browser ask for another token.
    let status = if is_browser && status == 403 { 401 } else { status };
    let mut response = match problem {
        _ if route.login == Login::Tinyid => return tinyid::failure(route, problem),
        _ if is_browser => page::problem(problem),
        // A remote allocator needs the exact kind.
        Problem::Store(error) | Problem::Forbidden(error)
            if matches!(route.input, Input::Json(_)) =>
        {
            Json(wire::Refusal { error: error.clone().into() }).into_response()
        }
        _ => {
            let error = json::Reason { code, message: problem.message() };
            Json(json::Problem { error }).into_response()
        }
    };
    *response.status_mut() =
        StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let header = match status {
        401 if is_browser => {
            Some((WWW_AUTHENTICATE, "Basic realm=\"Leaf: the password is a token\""))
        }
        401 => Some((WWW_AUTHENTICATE, "Bearer")),
        503 => Some((RETRY_AFTER, "1")),
        _ => None,
    };
    if let Some((name, value)) = header {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
