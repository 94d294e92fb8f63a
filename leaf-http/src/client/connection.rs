//! Requests to one host.

use std::{error::Error as StdError, io, iter, time::Duration};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    Request, StatusCode,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue},
};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use leaf_core::{
    Error, ErrorKind, Result,
    backend::{Audit, Config, async_trait},
};
use leaf_driver::Connector;
use serde::de::DeserializeOwned;

use super::tls::client_config;
use crate::wire;

pub(crate) const MAX_CALLS: usize = 4;
/// Under the service's default, so that it is we who close an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(8);
/// The largest page of a listing fits.
const MAX_REPLY_BYTES: usize = 32 << 20;

pub(crate) struct Http;

#[derive(Clone)]
pub(crate) struct Host {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    base: String,
    authorization: Option<HeaderValue>,
}

#[async_trait]
impl Connector for Http {
    type Connection = Host;

    const DEFAULT_PORT: u16 = 8080;

    async fn connect(&self, config: &Config, host: &str, port: u16) -> Result<Host> {
        let url = config.url();
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.enforce_http(false);
        let connector = HttpsConnectorBuilder::new().with_tls_config(client_config(config)?);
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(MAX_CALLS)
            .build(connector.https_or_http().enable_http1().wrap_connector(tcp));
        let scheme = if url.scheme() == "leafs" { "https" } else { "http" };
        let base = format!("{scheme}://{host}:{port}{}", url.path().trim_end_matches('/'));
        let host = Host { client, base, authorization: authorization(config)? };
        // Reading no keys tries the link and the token, and costs the database nothing.
        host.call::<wire::Results<Option<wire::Counter>>>(config, "get", r#"{"keys":[]}"#.into())
            .await?;
        Ok(host)
    }

    async fn audit(&self, config: &Config, host: Host) -> Result<Audit> {
        host.call::<wire::Audit>(config, "audit", "{}".into()).await.map(Audit::from)
    }
}

impl Host {
    pub async fn call<T: DeserializeOwned>(
        &self,
        config: &Config,
        action: &str,
        body: Bytes,
    ) -> Result<T> {
        let mut request = Request::post(format!("{}/v1/store/{action}", self.base));
        if let Some(token) = &self.authorization {
            request = request.header(AUTHORIZATION, token);
        }
        let request = request.header(CONTENT_TYPE, "application/json").body(Full::new(body));
        let request = request
            .map_err(|why| config.driver_error(ErrorKind::InvalidInput, why.to_string(), why))?;
        let response = self.client.request(request).await.map_err(|why| broken(config, why))?;
        let status = response.status();
        let body = Limited::new(response.into_body(), MAX_REPLY_BYTES).collect().await;
        let body = body.map_err(|why| broken(config, io::Error::other(why)))?.to_bytes();
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(|_| not_a_service(config, status));
        }
        Err(match serde_json::from_slice::<wire::Refusal>(&body) {
            Ok(refusal) if refusal.error.code != "no_route" => refusal.error.rebuild(config.url()),
            _ => not_a_service(config, status),
        })
    }
}

fn authorization(config: &Config) -> Result<Option<HeaderValue>> {
    let url = config.url();
    let Some(token) = url.password().filter(|token| !token.is_empty()) else {
        let advice = "write the token after a colon, as in leaf://:TOKEN@host";
        return url.user().map_or(Ok(None), |_| Err(Error::invalid(format!("{url}: {advice}"))));
    };
    let value = HeaderValue::try_from(format!("Bearer {}", token.trim()));
    let mut value =
        value.map_err(|_| Error::invalid(format!("{url}: a token is visible ASCII")))?;
    value.set_sensitive(true);
    Ok(Some(value))
}

fn broken(config: &Config, error: impl StdError + Send + Sync + 'static) -> Error {
    let root = iter::successors(Some(&error as &dyn StdError), |cause| (*cause).source()).last();
    let mut detail = root.map(ToString::to_string).unwrap_or_default();
    if ["corrupt message", "invalid HTTP version"].iter().any(|sign| detail.contains(sign)) {
        detail += ": name the HTTP port, with leafs:// if it has TLS, and otherwise with leaf://";
    }
    leaf_driver::wrap_error(config, ErrorKind::Unavailable, detail, error)
}

/// The answer is a proxy's, or another program's.
fn not_a_service(config: &Config, status: StatusCode) -> Error {
    let (kind, advice) = match status.as_u16() {
        408 | 429 | 500.. => {
            (ErrorKind::Unavailable, "check the service and what is in front of it")
        }
        401 | 403 | 407 => (ErrorKind::Denied, "check what is in front of the service"),
        _ => (
            ErrorKind::InvalidInput,
            "check the port and the path, and that the service is up to date",
        ),
    };
    Error::new(kind, format!("{} answered {status}, and not as Leaf does: {advice}", config.url()))
}
