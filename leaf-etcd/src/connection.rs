use std::error::Error as _;

use etcd_client::{Certificate, Client, ConnectOptions, Identity, TlsOptions};
use leaf_core::{
    Error, ErrorKind, Result,
    backend::{Config, async_trait},
};
use leaf_driver::{Connector, Reconnecting, TlsFiles};
use tonic::Code;

/// Talks to one member at a time. The driver's own balancing keeps sending calls to dead ones.
pub(crate) struct Etcd {
    options: ConnectOptions,
}

impl Etcd {
    pub fn new(config: &Config) -> Result<Self> {
        let url = config.url();
        if !matches!(url.path().as_str(), "" | "/") {
            let message = format!("{url}: etcd has no databases; name a prefix with leaf_table");
            return Err(Error::invalid(message));
        }
        // A member that has lost its leader then fails at once, and the next is tried.
        let mut options = ConnectOptions::new().with_require_leader(true);
        if let Some(user) = url.user() {
            options = options.with_user(user, url.password().unwrap_or_default());
        }
        if let Some(files) = TlsFiles::read(config, "etcds")? {
            let mut tls = match files.ca {
                Some(ca) => TlsOptions::new().ca_certificate(Certificate::from_pem(ca)),
                None => TlsOptions::new().with_native_roots(),
            };
            if let Some((cert, key)) = files.identity {
                tls = tls.identity(Identity::from_pem(cert, key));
            }
            options = options.with_tls(tls);
        }
        Ok(Self { options })
    }
}

#[async_trait]
impl Connector for Etcd {
    type Connection = Client;

    const DEFAULT_PORT: u16 = 2379;

    async fn connect(&self, config: &Config, host: &str, port: u16) -> Result<Client> {
        let connect = async {
            let mut client =
                Client::connect([format!("{host}:{port}")], Some(self.options.clone())).await?;
            // The driver connects lazily.
            client.get(prefix(config), None).await?;
            Ok(client)
        };
        connect.await.map_err(|error| wrap(config, error))
    }
}

pub(crate) fn prefix(config: &Config) -> String {
    format!("{}/", config.table())
}

pub(crate) fn wrap(config: &Config, error: etcd_client::Error) -> Error {
    let etcd_client::Error::GRpcStatus(status) = &error else {
        // The rest arise before anything is sent.
        return config.driver_error(ErrorKind::InvalidInput, error.to_string(), error);
    };
    let root_cause = std::iter::successors(status.source(), |cause| (*cause).source()).last();
    let mut detail = root_cause.map_or(status.message().to_owned(), ToString::to_string);
    let kind = match status.code() {
        // A new connection logs in again, which cures an expired or outdated token.
        Code::Unauthenticated => ErrorKind::Unavailable,
        Code::InvalidArgument if detail.contains("revision of auth store") => {
            ErrorKind::Unavailable
        }
        Code::InvalidArgument if detail.contains("user") => ErrorKind::Denied,
        Code::PermissionDenied => ErrorKind::Denied,
        Code::InvalidArgument | Code::FailedPrecondition | Code::OutOfRange => {
            ErrorKind::InvalidInput
        }
        _ => ErrorKind::Unavailable,
    };
    if detail.contains("space exceeded") {
        detail += ": compact, defragment and disarm the alarm";
    }
    config.driver_error(kind, detail, error)
}

/// Makes a call on the shared connection.
pub(crate) async fn run<T, F>(link: &Reconnecting<Etcd>, call: impl Fn(Client) -> F) -> Result<T>
where
    F: Future<Output = Result<T, etcd_client::Error>>,
{
    let wrapped = |client: Client| {
        let reply = call(client);
        async { reply.await.map_err(|error| wrap(link.config(), error)) }
    };
    link.run(wrapped).await
}
