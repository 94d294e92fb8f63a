//! What a request must pass before it reaches a route.

use std::{
    env,
    fs::File,
    io::{self, Read},
    path::Path,
    time::Duration,
};

use anyhow::{anyhow, bail, ensure};
use axum::{
    body::{Body, HttpBody, to_bytes},
    http::{Request, StatusCode, header::AUTHORIZATION},
};
use hyper::body::Incoming;
use subtle::ConstantTimeEq;

use super::problem::Problem;

/// No route reads a body, but some clients send `{}` with every POST.
const MAX_BODY_BYTES: usize = 1024;
const MAX_TOKEN_BYTES: usize = 4096;
const UNGUARDED: [&str; 2] = ["/healthz", "/readyz"];

pub struct Token(String);

impl Token {
    /// Never from a flag, which other users of the machine could read.
    pub fn find(file: Option<&Path>) -> anyhow::Result<Option<Self>> {
        let text = match (file, env::var_os("LEAF_TOKEN")) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => bail!("give LEAF_TOKEN or a token file, not both"),
            (None, Some(text)) => text.to_string_lossy().into_owned(),
            (Some(path), None) => File::open(path)
                .and_then(|file| io::read_to_string(file.take(MAX_TOKEN_BYTES as u64 * 2)))
                .map_err(|why| anyhow!("cannot read the token file {path:?}: {why}"))?,
        };
        let token = text.trim_start_matches('\u{feff}').trim();
        ensure!(
            (1..=MAX_TOKEN_BYTES).contains(&token.len())
                && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "the token must be 1 to {MAX_TOKEN_BYTES} visible ASCII characters on one line"
        );
        Ok(Some(Self(token.to_owned())))
    }

    fn is_in(&self, request: &Request<Incoming>) -> bool {
        let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        header.and_then(|value| value.split_once(' ')).is_some_and(|(scheme, given)| {
            scheme.eq_ignore_ascii_case("bearer")
                && given.trim().as_bytes().ct_eq(self.0.as_bytes()).into()
        })
    }
}

/// Gives the request without its body, which must arrive within `patience`.
pub async fn admit(
    request: Request<Incoming>,
    token: Option<&Token>,
    patience: Duration,
) -> Result<Request<Body>, Problem> {
    if token.is_some_and(|token| !token.is_in(&request))
        && !UNGUARDED.contains(&request.uri().path())
    {
        let message = "send the token as \"Authorization: Bearer TOKEN\"";
        return Err(Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", message));
    }
    let (head, body) = request.into_parts();
    if !body.is_end_stream() {
        Box::pin(discard(body, patience)).await?;
    }
    Ok(Request::from_parts(head, Body::empty()))
}

/// With a body left unread, the connection would close under the client's next request.
async fn discard(body: Incoming, patience: Duration) -> Result<(), Problem> {
    let message = "no route takes a body: put parameters in the URL";
    let too_large = || Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message);
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(patience, to_bytes(Body::new(body), MAX_BODY_BYTES)).await {
        Ok(read) => read.map(drop).map_err(|_| too_large()),
        Err(_) => Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "too_slow", message)),
    }
}
