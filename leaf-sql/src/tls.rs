//! How far a URL asks us to trust the server.

use std::path::PathBuf;

use leaf_core::Result;
use leaf_driver::install_tls_provider;

use crate::parameters::{Parameters, plain};

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum TlsMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

pub struct Tls {
    pub mode: TlsMode,
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl Tls {
    pub fn read(parameters: &Parameters) -> Result<Self> {
        let asked = asked_mode(parameters)?;
        let file = |name: &str| {
            let path = parameters.get(name).filter(|_| asked != Some(TlsMode::Disable));
            let check = |path: &str| match std::fs::read(path) {
                Ok(_) => Ok(PathBuf::from(path)),
                Err(why) => Err(parameters.invalid(&format!("cannot read {name} {path:?}: {why}"))),
            };
            path.map(check).transpose()
        };
        let cert = file("sslcert")?;
        let key = file("sslkey")?;
        if cert.is_some() != key.is_some() {
            return Err(parameters.invalid("sslcert and sslkey go together"));
        }
        if parameters.get("sslrootcert") == Some("system") {
            // Anybody can get a public certificate for a name of their own.
            if asked.is_some_and(|mode| mode != TlsMode::VerifyFull) {
                return Err(parameters.invalid("sslrootcert=system needs sslmode=verify-full"));
            }
            let ca = openssl_probe::probe().cert_file;
            return Ok(Self { mode: TlsMode::VerifyFull, ca, cert, key });
        }
        let ca = file("sslrootcert")?;
        let mode = asked.unwrap_or(TlsMode::Prefer);
        // In a weaker mode than `VerifyCa`, the driver would not look at the CA file.
        let mode = if ca.is_some() { mode.max(TlsMode::VerifyCa) } else { mode };
        if mode == TlsMode::VerifyCa {
            install_tls_provider();
        }
        Ok(Self { mode, ca, cert, key })
    }
}

fn asked_mode(parameters: &Parameters) -> Result<Option<TlsMode>> {
    let mode = |value: &str| match &*plain(value) {
        "disable" | "disabled" => Ok(TlsMode::Disable),
        "allow" | "prefer" | "preferred" => Ok(TlsMode::Prefer),
        "require" | "required" => Ok(TlsMode::Require),
        "verifyca" => Ok(TlsMode::VerifyCa),
        "verifyfull" | "verifyidentity" => Ok(TlsMode::VerifyFull),
        _ => Err(parameters.invalid(&format!(
            "sslmode is disable, prefer, require, verify-ca or verify-full, not {value:?}"
        ))),
    };
    let mode = parameters.get("sslmode").map(mode).transpose()?;
    match (parameters.get("ssl").map(plain).as_deref(), mode) {
        // To some drivers `false` means "not required".
        (Some("false" | "0"), None | Some(TlsMode::Disable | TlsMode::Prefer)) | (None, _) => {
            Ok(mode)
        }
        (Some("true" | "1"), Some(mode)) if mode >= TlsMode::Require => Ok(Some(mode)),
        _ => Err(parameters.invalid(
            "drivers differ on what ssl=true, useSSL and tls check: write sslmode=verify-full in \
             their place, or sslmode=require to check nothing",
        )),
    }
}
