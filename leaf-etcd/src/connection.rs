use etcd_client::{Certificate, Client, ConnectOptions, Identity, TlsOptions};
use leaf_core::{
    Error, Result,
    backend::{Audit, Config, async_trait},
};
use leaf_driver::{Connector, Reconnecting, TlsFiles};

use crate::{audit::audit, errors::wrap};

/// Talks to one member at a time. The driver's own balancing keeps sending calls to dead ones.
pub(crate) struct Etcd;

impl Etcd {
    fn options(config: &Config) -> Result<ConnectOptions> {
        let url = config.url();
        if !matches!(url.path().as_str(), "" | "/") {
            let message = format!("{url}: etcd has no databases; name a prefix with leaf_table");
            return Err(Error::invalid(message));
        }
        // A member that has lost its leader then fails at once, and the next is tried.
        let mut options = ConnectOptions::new().with_require_leader(true);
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
        Ok(options)
    }
}

#[async_trait]
impl Connector for Etcd {
    type Connection = Client;

    const DEFAULT_PORT: u16 = 2379;

    async fn connect(&self, config: &Config, host: &str, port: u16) -> Result<Client> {
        let open =
            |options: ConnectOptions| Client::connect([format!("{host}:{port}")], Some(options));
        let url = config.url();
        let anonymous = Self::options(config)?;
        let connect = async {
            let mut client = match url.user() {
                None => open(anonymous).await?,
                Some(user) => match open(
                    anonymous.clone().with_user(user, url.password().unwrap_or_default()),
                )
                .await
                {
                    // Clients are given credentials before the server asks for them.
                    Err(error) if error.to_string().contains("authentication is not enabled") => {
                        open(anonymous).await?
                    }
                    client => client?,
                },
            };
            // The driver connects lazily.
            client.get(prefix(config), None).await?;
            Ok(client)
        };
        connect.await.map_err(|error| wrap(config, error))
    }

    async fn audit(&self, config: &Config, client: Client) -> Result<Audit> {
        audit(config, client, &prefix(config)).await
    }
}

pub(crate) fn prefix(config: &Config) -> String {
    format!("{}/", config.table())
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
