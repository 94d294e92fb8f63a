use std::{
    fmt,
    path::{Path, PathBuf},
    sync::{Arc, PoisonError, RwLock},
};

use leaf_core::{Error, Result};
use leaf_driver::tls_provider;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::TlsAcceptor;

/// The certificate that [`Listeners`](crate::Listeners) present. Clones share it.
///
/// ```
/// # use leaf_server::{Listeners, Tls};
/// fn secure(listeners: Listeners) -> leaf_core::Result<(Listeners, Tls)> {
///     let tls = Tls::from_files("fullchain.pem", "key.pem")?;
///     // Keep a clone, and call `reload` on it once the certificate is renewed.
///     Ok((listeners.tls(tls.clone()), tls))
/// }
/// assert!(Tls::from_files("no/such/cert.pem", "no/such/key.pem").is_err());
/// ```
#[derive(Clone)]
pub struct Tls {
    cert: PathBuf,
    key: PathBuf,
    current: Arc<RwLock<Arc<ServerConfig>>>,
}

impl Tls {
    /// Reads a PEM chain, the service's own certificate first, and its PEM key.
    ///
    /// # Errors
    /// `InvalidInput` if a file cannot be read, or the two do not belong together.
    pub fn from_files(cert: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Result<Self> {
        let cert = cert.into();
        let key = key.into();
        Ok(Self { current: Arc::new(read(&cert, &key)?.into()), cert, key })
    }

    /// Reads the files again, for new connections.
    ///
    /// # Errors
    /// As [`from_files`](Self::from_files). The old certificate then stays.
    pub fn reload(&self) -> Result<()> {
        *self.current.write().unwrap_or_else(PoisonError::into_inner) =
            read(&self.cert, &self.key)?;
        Ok(())
    }

    pub(crate) fn acceptor(&self) -> TlsAcceptor {
        Arc::clone(&self.current.read().unwrap_or_else(PoisonError::into_inner)).into()
    }
}

fn read(cert: &Path, key: &Path) -> Result<Arc<ServerConfig>> {
    let chain =
        CertificateDer::pem_file_iter(cert).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let chain = chain
        .map_err(|why| Error::invalid(format!("cannot read the certificate {cert:?}: {why}")))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|why| {
        Error::invalid(format!("cannot read a PEM key without a passphrase from {key:?}: {why}"))
    })?;
    ServerConfig::builder_with_provider(tls_provider())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
        .map(Arc::new)
        .map_err(|why| Error::invalid(format!("cannot use {cert:?} with {key:?}: {why}")))
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls").field("cert", &self.cert).finish_non_exhaustive()
    }
}
