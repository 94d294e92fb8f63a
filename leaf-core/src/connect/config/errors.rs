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
    /// A backend that uses TLS calls `leaf_driver::wrap_error`, which also knows a refused handshake.
    pub fn driver_error(
        &self,
        kind: ErrorKind,
        detail: impl fmt::Display,
        source: impl StdError + Send + Sync + 'static,
    ) -> Error {
        let advice = match kind {
            _ if self.url.hosts(0).is_empty() => "",
            ErrorKind::Denied if self.passwords.is_some() => {
                " (check the user, its grants, and the password that the file or provider gives)"
            }
            ErrorKind::Denied => " (check the user, its grants, and the password, percent-encoded)",
            ErrorKind::Unavailable => " (check the host, port and server)",
            _ => "",
        };
        Error::new(kind, format!("{}{advice}", self.describe(detail))).with_source(source)
    }

    /// A driver's words as a message: after the store's name, and with every password hidden.
    ///
    /// ```
    /// # use leaf_core::backend::Config;
    /// let config = Config::from_url("etcd://app:hunter2@db", &[])?;
    /// assert_eq!(config.describe("hunter2 is wrong"), "etcd://app:***@db: *** is wrong");
    /// # Ok::<(), leaf_core::Error>(())
    /// ```
    pub fn describe(&self, detail: impl fmt::Display) -> String {
        let mut detail = detail.to_string();
        if let Some(password) = self.url.password() {
            detail = redact(detail, &password);
        }
        if let Some(passwords) = &self.passwords {
            detail = passwords.redact(detail);
        }
        format!("{}: {detail}", self.url)
    }
}
