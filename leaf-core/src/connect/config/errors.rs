//! Errors that name the store and never its password.

use std::{error::Error as StdError, fmt, time::Duration};

use super::Config;
use crate::{Error, ErrorKind, Result, connect::password::redact};

impl Config {
    /// Runs one call to the store within [`timeout`](Self::timeout).
    ///
    /// # Errors
    /// `TimedOut`, or the call's own.
    pub async fn within_timeout<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let timed = tokio::time::timeout(self.timeout, call).await;
        timed.unwrap_or_else(|_| Err(self.timeout_error(self.timeout)))
    }

    /// The `TimedOut` error for a server that stayed silent for this long.
    ///
    /// ```
    /// # use leaf_core::backend::Config;
    /// let config = Config::from_url("etcd://db", &[])?;
    /// assert!(config.timeout_error(config.timeout()).is_retryable());
    /// # Ok::<(), leaf_core::Error>(())
    /// ```
    pub fn timeout_error(&self, waited: Duration) -> Error {
        let url = &self.url;
        let message =
            format!("{url} did not answer within {waited:?}: check the host, port and server");
        Error::new(ErrorKind::TimedOut, message)
    }

    /// Wraps a driver's error, naming the store and keeping the password out of the message.
    /// A refused TLS handshake is always `Denied`, though drivers report it as a broken link.
    pub fn driver_error(
        &self,
        kind: ErrorKind,
        detail: impl fmt::Display,
        source: impl StdError + Send + Sync + 'static,
    ) -> Error {
        let provided = self.passwords.iter().flat_map(|passwords| passwords.given().clone());
        let passwords = self.url.password().into_iter().chain(provided);
        let detail = passwords.fold(detail.to_string(), |text, password| redact(text, &password));
        let is_about_tls = is_refused_handshake(&detail);
        let kind = if is_about_tls { ErrorKind::Denied } else { kind };
        let advice = match kind {
            _ if is_about_tls => {
                " (check the TLS settings: the CA, the host's name, and the client's certificate)"
            }
            _ if self.url.hosts(0).is_empty() => "",
            ErrorKind::Denied if self.passwords.is_some() => {
                " (check the user, its grants, and the password that the file or provider gives)"
            }
            ErrorKind::Denied => " (check the user, its grants, and the password, percent-encoded)",
            ErrorKind::Unavailable => " (check the host, port and server)",
            _ => "",
        };
        Error::new(kind, format!("{}: {detail}{advice}", self.url)).with_source(source)
    }
}

/// By the words of rustls, which is all that some drivers keep of its error.
fn is_refused_handshake(detail: &str) -> bool {
    let alert = detail.split_once("received fatal alert: ").map_or("", |(_, alert)| alert);
    ["invalid peer certificate", "does not support TLS"].iter().any(|text| detail.contains(text))
        || ["Certificate", "UnknownCA"].iter().any(|text| alert.contains(text))
}
