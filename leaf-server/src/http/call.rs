//! From a request to a route's handler: the token first, and then the body.

use std::sync::Arc;

use axum::{
    RequestPartsExt,
    body::{Body, Bytes, HttpBody, to_bytes},
    extract::{RawPathParams, Request},
    http::{
        HeaderMap, HeaderValue,
        header::{ACCEPT, AUTHORIZATION, CACHE_CONTROL, CONNECTION},
        request::Parts,
    },
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    parameters::Parameters,
    reply,
    route::{Answer, Input, Login, Route},
};
use crate::{
    access::{Digest, digest},
    problem::Problem,
    service::{Caller, Service},
};

const MAX_BODY_BYTES: usize = 1024;
/// A full batch of the longest keys and descriptions fits.
const MAX_JSON_BYTES: usize = 1 << 20;

pub(super) struct Call {
    pub service: Arc<Service>,
    /// `None` on a route that lets a stranger get this far.
    caller: Option<Caller>,
    /// What the path has in place of its `{…}` parts.
    path: Option<RawPathParams>,
    headers: HeaderMap,
    pub parameters: Parameters,
    pub body: Bytes,
}

pub(super) async fn answer(
    route: &'static Route,
    service: Arc<Service>,
    request: Request,
) -> Response {
    let (head, body) = request.into_parts();
    let is_browser = route.login == Login::Browser && accepts(&head.headers, "text/html");
    let mut response = match admit(route, &service, &head.headers, body).await {
        Ok((caller, body)) => match handle(route, service, caller, head, body).await {
            Ok(response) => response,
            Err(problem) => reply::problem(route, &problem, is_browser),
        },
        // Its body may be unread, so the connection cannot be used again.
        Err(problem) => {
            ([(CONNECTION, "close")], reply::problem(route, &problem, is_browser)).into_response()
        }
    };
    // A cached ID is a duplicate, and a cached 404 hides a new key.
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

async fn admit(
    route: &Route,
    service: &Arc<Service>,
    headers: &HeaderMap,
    body: Body,
) -> Result<(Option<Caller>, Bytes), Problem> {
    let caller = match route.login {
        Login::NotNeeded => None,
        Login::Tinyid => service.admit(token(headers, route.login).as_ref()).ok(),
        Login::Bearer | Login::Browser => {
            Some(service.admit(token(headers, route.login).as_ref())?)
        }
    };
    if body.is_end_stream() {
        return Ok((caller, Bytes::new()));
    }
    let most = if matches!(route.input, Input::Json(_)) { MAX_JSON_BYTES } else { MAX_BODY_BYTES };
    if body.size_hint().lower() > most as u64 {
        return Err(Problem::TooLarge(most));
    }
    let body =
        Box::pin(tokio::time::timeout(service.limits.idle_timeout, to_bytes(body, most))).await;
    Ok((caller, body.map_err(|_| Problem::TooSlow)?.map_err(|_| Problem::TooLarge(most))?))
}

async fn handle(
    route: &Route,
    service: Arc<Service>,
    caller: Option<Caller>,
    mut head: Parts,
    body: Bytes,
) -> Answer {
    let query = head.uri.query().unwrap_or_default();
    let parameters = match route.input {
        Input::Ignored => Parameters::default(),
        Input::Parameters(_) if route.login == Login::Tinyid => Parameters::read(query, &body)?,
        Input::Parameters(known) => Parameters::read(query, &body)?.refuse_all_but(known)?,
        Input::Json(_) => Parameters::read(query, b"")?.refuse_all_but(&[])?,
    };
    let path = match route.path.contains('{') {
        true => Some(
            head.extract()
                .await
                .map_err(|_| Problem::bad_input("the key must be percent-encoded UTF-8"))?,
        ),
        false => None,
    };
    (route.handle)(Call { service, caller, path, headers: head.headers, parameters, body }).await
}

fn token(headers: &HeaderMap, login: Login) -> Option<Digest> {
    let (scheme, given) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(digest(given.as_bytes()));
    }
    let pair = BASE64_STANDARD.decode(given.trim()).ok();
    let pair = pair.filter(|_| login == Login::Browser && scheme.eq_ignore_ascii_case("basic"))?;
    let (user, password) = str::from_utf8(&pair).ok()?.split_once(':')?;
    Some(digest(if password.is_empty() { user } else { password }.as_bytes()))
}

fn accepts(headers: &HeaderMap, media_type: &str) -> bool {
    headers
        .get(ACCEPT)
        .and_then(|value| value.to_str().ok())
        .is_some_and(|it| it.contains(media_type))
}

impl Call {
    pub fn caller(&self) -> Result<&Caller, Problem> {
        self.caller.as_ref().ok_or(Problem::Unauthorized)
    }

    pub fn in_path(&self, name: &str) -> &str {
        // The last, since an application may mount the routes under a parameter of the same name.
        let parts = self.path.iter().flatten().filter(|(given, _)| *given == name);
        parts.last().map_or("", |(_, value)| value)
    }

    pub fn key(&self) -> &str {
        self.in_path("key")
    }

    pub fn accepts(&self, media_type: &str) -> bool {
        accepts(&self.headers, media_type)
    }
}
