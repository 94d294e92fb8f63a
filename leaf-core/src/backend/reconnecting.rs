//! For this workspace's drivers that multiplex one connection. It is no part of the stable API.

#![allow(missing_docs, missing_debug_implementations, clippy::missing_errors_doc)]

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Config, async_trait};
use crate::{Error, ErrorKind, Result};

#[async_trait]
pub trait Connector: Send + Sync {
    type Connection: Clone + Send + Sync;

    const DEFAULT_PORT: u16;

    /// Succeeds only if the host answered.
    async fn connect(&self, config: &Config, host: &str, port: u16) -> Result<Self::Connection>;
}

/// One shared connection, replaced from the URL's hosts in turn when it fails or falls silent.
pub struct Reconnecting<C: Connector> {
    pub connector: C,
    pub config: Config,
    current: Mutex<Option<Arc<C::Connection>>>,
    /// The next to try is first. Its lock lets one caller connect for all.
    hosts: tokio::sync::Mutex<Vec<(String, u16)>>,
}

impl<C: Connector> Reconnecting<C> {
    pub fn new(connector: C, config: Config) -> Result<Self> {
        let url = config.url();
        if let Some(name) = url.parameter_names().next() {
            return Err(Error::invalid(format!("{url} takes only leaf_* options, not {name:?}")));
        }
        let hosts = tokio::sync::Mutex::new(url.hosts(C::DEFAULT_PORT));
        Ok(Self { connector, config, current: Mutex::default(), hosts })
    }

    /// Runs `call` within the store's timeout, and once more if an old connection proves dead.
    pub async fn run<T, F>(&self, call: impl Fn(C::Connection) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut used = self.current().clone();
        let attempts = async {
            if let Some(connection) = used.clone() {
                match call((*connection).clone()).await {
                    Err(error) if error.kind() == ErrorKind::Unavailable => self.forget(&used),
                    result => return result,
                }
            }
            call((**used.insert(self.connect().await?)).clone()).await
        };
        let result = self.config.within_timeout(attempts).await;
        if result.as_ref().is_err_and(Error::is_retryable) {
            self.forget(&used);
        }
        result
    }

    async fn connect(&self) -> Result<Arc<C::Connection>> {
        let mut hosts = self.hosts.lock().await;
        if let Some(connection) = self.current().clone() {
            return Ok(connection);
        }
        let mut error = Error::invalid(format!("{} names no host", self.config.url()));
        for _ in 0..hosts.len() {
            let (host, port) = hosts[0].clone();
            hosts.rotate_left(1);
            // A silent host must leave time for the next.
            let patience = self.config.timeout() / if hosts.len() > 1 { 3 } else { 1 };
            let attempt = self.connector.connect(&self.config, &host, port);
            error = match tokio::time::timeout(patience, attempt).await {
                Ok(Ok(connection)) => return Ok(self.current().insert(connection.into()).clone()),
                Ok(Err(error)) if error.is_retryable() => error,
                Ok(Err(error)) => return Err(error),
                Err(_) => self.config.silent_for(patience),
            };
        }
        Err(error)
    }

    /// Unless another caller has replaced it already.
    fn forget(&self, failed: &Option<Arc<C::Connection>>) {
        self.current().take_if(|current| failed.as_ref().is_some_and(|f| Arc::ptr_eq(f, current)));
    }

    fn current(&self) -> MutexGuard<'_, Option<Arc<C::Connection>>> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The PEM files that `leaf_tls_ca`, `leaf_tls_cert` and `leaf_tls_key` name.
pub struct TlsFiles {
    pub ca: Option<Vec<u8>>,
    /// The client's certificate and key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl TlsFiles {
    /// `None` unless the URL's scheme starts with `tls_scheme`.
    pub fn read(config: &Config, tls_scheme: &str) -> Result<Option<Self>> {
        let identity = match (config.file("leaf_tls_cert")?, config.file("leaf_tls_key")?) {
            (Some(cert), Some(key)) => Some((cert, key)),
            (None, None) => None,
            _ => return Err(Error::invalid("leaf_tls_cert and leaf_tls_key go together")),
        };
        let files = Self { ca: config.file("leaf_tls_ca")?, identity };
        if config.url().scheme().starts_with(tls_scheme) {
            Ok(Some(files))
        } else if files.ca.is_some() || files.identity.is_some() {
            Err(Error::invalid(format!("the leaf_tls_* options need the scheme {tls_scheme}")))
        } else {
            Ok(None)
        }
    }
}
