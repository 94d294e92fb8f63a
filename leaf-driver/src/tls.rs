use std::{fmt, path::PathBuf};

use leaf_core::{Error, Result, backend::Config};

/// The PEM files that `leaf_tls_ca`, `leaf_tls_cert` and `leaf_tls_key` name.
///
/// ```
/// # use leaf_core::backend::Config;
/// # use leaf_driver::TlsFiles;
/// let read = |url: &str| TlsFiles::read(&Config::from_url(url, &["leaf_tls_ca"])?, "etcds");
/// assert!(read("etcd://db")?.is_none());
/// assert!(read("etcds://db")?.is_some_and(|files| files.ca.is_none()));
/// assert!(read("etcds://db?leaf_tls_ca=missing.pem").is_err());
/// # Ok::<(), leaf_core::Error>(())
/// ```
#[non_exhaustive]
pub struct TlsFiles {
    /// The certificates to trust, in place of the system's.
    pub ca: Option<Vec<u8>>,
    /// The client's certificate and key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl TlsFiles {
    /// Reads the files. It gives `None` unless the URL's scheme starts with `tls_scheme`.
    ///
    /// # Errors
    /// `InvalidInput` for a file that cannot be read, a certificate without its key, or a file
    /// named in a URL that does not ask for TLS.
    pub fn read(config: &Config, tls_scheme: &str) -> Result<Option<Self>> {
        let identity = match (file(config, "leaf_tls_cert")?, file(config, "leaf_tls_key")?) {
            (Some(cert), Some(key)) => Some((cert, key)),
            (None, None) => None,
            _ => return Err(Error::invalid("leaf_tls_cert and leaf_tls_key go together")),
        };
        let files = Self { ca: file(config, "leaf_tls_ca")?, identity };
        if config.url().scheme().starts_with(tls_scheme) {
            Ok(Some(files))
        } else if files.ca.is_some() || files.identity.is_some() {
            Err(Error::invalid(format!("the leaf_tls_* options need the scheme {tls_scheme}")))
        } else {
            Ok(None)
        }
    }
}

impl fmt::Debug for TlsFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Not the contents, which include a private key.
        f.debug_struct("TlsFiles").finish_non_exhaustive()
    }
}

fn file(config: &Config, option: &str) -> Result<Option<Vec<u8>>> {
    let read = |path: PathBuf| {
        std::fs::read(&path)
            .map_err(|why| Error::invalid(format!("cannot read {option} {path:?}: {why}")))
    };
    config.option(option)?.map(read).transpose()
}

/// Makes ring the process's rustls provider, unless the program has chosen one. With two linked
/// and none chosen, a driver that asks for the default panics.
///
/// ```
/// leaf_driver::install_tls_provider();
/// assert!(rustls::crypto::CryptoProvider::get_default().is_some());
/// ```
#[cfg(feature = "rustls")]
pub fn install_tls_provider() {
    let _ = rustls::crypto::CryptoProvider::clone(&tls_provider()).install_default();
}

/// The process's provider for rustls 0.23, which is ring unless the program has chosen another.
///
/// ```
/// assert!(!leaf_driver::tls_provider().cipher_suites.is_empty());
/// ```
#[cfg(feature = "rustls")]
pub fn tls_provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    #[allow(deprecated, reason = "its successor is a long C build; a program can choose it")]
    let ring = || rustls::crypto::ring::default_provider().into();
    rustls::crypto::CryptoProvider::get_default().cloned().unwrap_or_else(ring)
}
