use std::{error::Error as StdError, sync::Arc};

use leaf_core::{Error, Result, backend::Config};
use leaf_driver::{TlsFiles, tls_provider};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

/// Without TLS it trusts nothing, and is never used.
pub(crate) fn client_config(config: &Config) -> Result<ClientConfig> {
    build(TlsFiles::read(config, "leafs")?)
        .map_err(|why| Error::invalid(format!("{}: cannot use the TLS files: {why}", config.url())))
}

fn build(files: Option<TlsFiles>) -> Result<ClientConfig, Box<dyn StdError>> {
    let certificates =
        |pem: &[u8]| CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>();
    let mut roots = RootCertStore::empty();
    if let Some(files) = &files {
        let system = || Ok(rustls_native_certs::load_native_certs().certs);
        roots.add_parsable_certificates(files.ca.as_deref().map_or_else(system, certificates)?);
        if roots.is_empty() {
            return Err("there is no certificate to trust: name a PEM file with leaf_tls_ca".into());
        }
    }
    let builder = ClientConfig::builder_with_provider(tls_provider());
    let builder =
        builder.with_safe_default_protocol_versions()?.with_root_certificates(Arc::new(roots));
    Ok(match files.and_then(|files| files.identity) {
        Some((cert, key)) => builder
            .with_client_auth_cert(certificates(&cert)?, PrivateKeyDer::from_pem_slice(&key)?)?,
        None => builder.with_no_client_auth(),
    })
}
