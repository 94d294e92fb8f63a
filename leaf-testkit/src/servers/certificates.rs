use std::{fs, io, os::unix::fs::PermissionsExt};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::reaper::Scratch;

/// A private CA and a server certificate from it for `localhost` and `127.0.0.1`, as PEM files.
///
/// ```
/// let certificates = leaf_testkit::servers::Certificates::generate()?;
/// assert!(std::fs::read_to_string(certificates.path("ca.pem"))?.contains("CERTIFICATE"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Certificates {
    scratch: Scratch,
}

impl Certificates {
    /// Writes `ca.pem`, `cert.pem`, `key.pem`, and the last two together as `both.pem`.
    ///
    /// # Errors
    /// If the files cannot be written.
    pub fn generate() -> io::Result<Self> {
        let scratch = Scratch::new("KILL")?;
        // PostgreSQL reads them as another user.
        fs::set_permissions(&scratch.path, fs::Permissions::from_mode(0o755))?;
        for (name, pem) in files().map_err(io::Error::other)? {
            fs::write(scratch.path.join(name), pem)?;
        }
        Ok(Self { scratch })
    }

    /// The path of one of the files.
    pub fn path(&self, name: &str) -> String {
        self.scratch.path.join(name).display().to_string()
    }
}

fn files() -> Result<[(&'static str, String); 4], rcgen::Error> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "Leaf test CA");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let names = CertificateParams::new(["localhost".to_owned(), "127.0.0.1".to_owned()])?;
    let cert = names.signed_by(&key, &authority)?.pem();
    let key = key.serialize_pem();
    let both = format!("{cert}{key}");
    Ok([("ca.pem", authority.pem()), ("cert.pem", cert), ("key.pem", key), ("both.pem", both)])
}
