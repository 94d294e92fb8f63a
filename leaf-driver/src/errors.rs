//! Errors that every backend words in the same way.

use std::{error::Error as StdError, fmt};

use leaf_core::{Error, ErrorKind, Result, backend::Config};

/// [`Config::driver_error`] for a driver that uses rustls. A refused TLS handshake is always
/// `Denied`, though drivers report it as a broken link.
///
/// ```
/// # use leaf_core::{ErrorKind, backend::Config};
/// let config = Config::from_url("etcds://db", &[])?;
/// let cause = std::io::Error::other("invalid peer certificate: UnknownIssuer");
/// let error = leaf_driver::wrap_error(&config, ErrorKind::Unavailable, cause.to_string(), cause);
/// assert_eq!(error.kind(), ErrorKind::Denied);
/// # Ok::<(), leaf_core::Error>(())
/// ```
pub fn wrap_error(
    config: &Config,
    kind: ErrorKind,
    detail: impl fmt::Display,
    source: impl StdError + Send + Sync + 'static,
) -> Error {
    if !is_refused_handshake(&detail.to_string()) {
        return config.driver_error(kind, detail, source);
    }
    let message = format!(
        "{} (check the TLS settings: the CA, the host's name, and the client's certificate)",
        config.describe(detail)
    );
    Error::new(ErrorKind::Denied, message).with_source(source)
}

/// It goes by the words of rustls, which are all that some drivers keep of its error.
fn is_refused_handshake(detail: &str) -> bool {
    let alert = detail.split_once("received fatal alert: ").map_or("", |(_, alert)| alert);
    ["invalid peer certificate", "does not support TLS"].iter().any(|text| detail.contains(text))
        || ["Certificate", "UnknownCA"].iter().any(|text| alert.contains(text))
}

/// Refuses a JDBC URL, and shows how to write it here.
///
/// ```
/// let error = leaf_driver::refuse_jdbc("jdbc:postgresql://db/shop").unwrap_err();
/// assert!(error.to_string().contains("postgres://user"));
/// ```
///
/// # Errors
/// `InvalidInput`, which repeats nothing of the URL.
pub fn refuse_jdbc(url: &str) -> Result<()> {
    let url = url.trim().to_ascii_lowercase();
    let Some(rest) = url.strip_prefix("jdbc:") else { return Ok(()) };
    let example = match rest.split(':').next().unwrap_or_default() {
        "postgresql" => "postgres://user:password@host:5432/database",
        "mysql" | "mariadb" => "mysql://user:password@host:3306/database",
        "sqlite" => "sqlite://path/to/file.db",
        _ => "scheme://user:password@host:port/database",
    };
    Err(Error::invalid(format!("this is a JDBC URL: drop \"jdbc:\", and write it as {example}")))
}
