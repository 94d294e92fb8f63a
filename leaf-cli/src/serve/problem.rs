use axum::{
    Json,
    extract::rejection::{PathRejection, QueryRejection},
    http::{
        HeaderValue, StatusCode,
        header::{RETRY_AFTER, WWW_AUTHENTICATE},
    },
    response::{IntoResponse, Response},
};
use leaf_any::{Error, ErrorKind};
use serde_json::json;

/// An error, as a client sees it.
pub struct Problem {
    status: StatusCode,
    code: &'static str,
    message: String,
}

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into() }
    }

    pub fn bad_input(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_input", message)
    }

    pub fn no_route() -> Self {
        Self::new(StatusCode::NOT_FOUND, "no_route", "no such route: see /openapi.json")
    }

    pub fn wrong_method() -> Self {
        let message = "this route takes another method: see the Allow header";
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", message)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let (status, code) = match error.kind() {
            ErrorKind::InvalidInput => return Self::bad_input(error.to_string()),
            ErrorKind::UnknownKey => (StatusCode::NOT_FOUND, "unknown_key"),
            ErrorKind::CounterMovedBack => (StatusCode::CONFLICT, "counter_moved_back"),
            ErrorKind::Exhausted => (StatusCode::GONE, "exhausted"),
            ErrorKind::TimedOut | ErrorKind::Unavailable => {
                (StatusCode::SERVICE_UNAVAILABLE, "unavailable")
            }
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "store_error"),
        };
        Self::new(status, code, error.to_string())
    }
}

impl From<PathRejection> for Problem {
    fn from(_: PathRejection) -> Self {
        Self::bad_input("the key must be percent-encoded UTF-8")
    }
}

impl From<QueryRejection> for Problem {
    fn from(rejection: QueryRejection) -> Self {
        Self::bad_input(rejection.body_text())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let header = match self.status {
            StatusCode::SERVICE_UNAVAILABLE => Some([(RETRY_AFTER, HeaderValue::from(1))]),
            StatusCode::UNAUTHORIZED => {
                Some([(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))])
            }
            _ => None,
        };
        let body = json!({ "error": { "code": self.code, "message": self.message } });
        (self.status, header, Json(body)).into_response()
    }
}

/// Reads a query parameter that is a number from 1 to `most`.
pub fn number(name: &str, text: &str, most: u64) -> Result<u64, Problem> {
    text.parse().ok().filter(|number| (1..=most).contains(number)).ok_or_else(|| {
        Problem::bad_input(format!("{name} must be a whole number from 1 to {most}, not {text:?}"))
    })
}
