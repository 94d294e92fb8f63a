//! From a URL to a connection. Each has a new dialer, which reads the TLS files again.

use std::sync::Arc;

use leaf_core::{Error, ErrorKind, Result, backend::Config};
use leaf_driver::{TlsFiles, install_tls_provider};
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, ConnectionAddr, ConnectionInfo,
    IntoConnectionInfo, RedisConnectionInfo, RedisError, RedisResult, TlsCertificates, Value,
    aio::MultiplexedConnection, cluster::ClusterClient, cluster_async::ClusterConnection,
    io::tcp::TcpSettings,
};

use crate::{
    connection::{Connection, Node},
    errors::wrap,
};

/// Enough to follow a moved slot. Other retries are the allocator's job.
const CLUSTER_RETRIES: u32 = 2;

pub(crate) struct Dialer {
    topology: Topology,
    login: RedisConnectionInfo,
    tls: Option<TlsCertificates>,
}

enum Topology {
    Single,
    Cluster,
    Sentinel { primary: String, login: RedisConnectionInfo },
}

impl Dialer {
    pub fn new(config: &Config) -> Result<Self> {
        let url = config.url();
        let invalid = |why: &str| Error::invalid(format!("{url}: {why}"));
        let path = url.path();
        let mut parts = path.split('/').filter(|part| !part.is_empty());
        let topology = match url.scheme().split_once('+') {
            Some((_, "cluster")) => Topology::Cluster,
            Some(_) => Topology::Sentinel {
                primary: parts.next().ok_or_else(|| invalid("add /NAME of the primary"))?.into(),
                login: match (
                    config.option("leaf_sentinel_user")?,
                    config.option("leaf_sentinel_password")?,
                ) {
                    (Some(_), None) => {
                        return Err(invalid("leaf_sentinel_user needs leaf_sentinel_password"));
                    }
                    (user, password) => login(user, password),
                },
            },
            None if url.hosts(0).len() > 1 => {
                return Err(invalid("several hosts need redis+cluster or redis+sentinel"));
            }
            None => Topology::Single,
        };
        let database = parts.next().map_or(Some(0), |number| number.parse::<u16>().ok());
        let database = database.filter(|_| parts.next().is_none());
        let database = database.ok_or_else(|| invalid("the database must be a number"))?;
        if url.user().is_some() && url.password().is_none() {
            return Err(invalid("write the password after a colon, as in redis://:password@host"));
        }
        let tls = TlsFiles::read(config, "rediss")?.map(|files| {
            install_tls_provider();
            let identity = |(client_cert, client_key)| ClientTlsConfig { client_cert, client_key };
            TlsCertificates { client_tls: files.identity.map(identity), root_cert: files.ca }
        });
        Ok(Self { topology, login: login(url.user(), url.password()).set_db(database.into()), tls })
    }

    pub fn database(&self) -> i64 {
        self.login.db()
    }

    /// The name that the sentinels know the primary by.
    pub fn watched_name(&self) -> Option<&str> {
        if let Topology::Sentinel { primary, .. } = &self.topology { Some(primary) } else { None }
    }

    pub async fn connect(&self, config: &Config, host: &str, port: u16) -> Result<Connection> {
        let connection = match &self.topology {
            Topology::Single => {
                self.server(host, port).await.map(|server| Connection::Single(server, None))
            }
            Topology::Cluster => {
                let cluster = self.cluster(config, host, port).await;
                cluster.map(|cluster| Connection::Cluster(cluster, Arc::default()))
            }
            Topology::Sentinel { primary, login } => {
                return self.through_sentinel(config, (host, port), primary, login).await;
            }
        };
        connection.map_err(|error| wrap(config, error))
    }

    /// Connects to a primary or a replica.
    pub async fn server(&self, host: &str, port: u16) -> RedisResult<MultiplexedConnection> {
        self.node((host, port), &self.login).await
    }

    async fn through_sentinel(
        &self,
        config: &Config,
        sentinel: (&str, u16),
        name: &str,
        login: &RedisConnectionInfo,
    ) -> Result<Connection> {
        let failed = |error: RedisError| wrap(config, error);
        let ask = async |login: RedisConnectionInfo| {
            let mut sentinel = self.node(sentinel, &login).await?;
            let mut ask = redis::cmd("SENTINEL");
            let address: Node =
                ask.arg("GET-MASTER-ADDR-BY-NAME").arg(name).query_async(&mut sentinel).await?;
            Ok::<_, RedisError>((sentinel, address))
        };
        let (sentinel, address) = match ask(login.clone()).await {
            // With no login of their own given, sentinels that want one get the primary's.
            Err(error) if error.code() == Some("NOAUTH") => ask(self.login.clone().set_db(0)).await,
            answer => answer,
        }
        .map_err(failed)?;
        let (host, port) = address.ok_or_else(|| {
            Error::invalid(format!("{}: no primary is named {name:?}", config.url()))
        })?;
        let mut primary = self.server(&host, port).await.map_err(failed)?;
        // A sentinel can be behind on a failover. `HELLO` takes no grant, and `ROLE` does.
        let hello = redis::cmd("HELLO").arg(2).query_async::<Vec<Value>>(&mut primary).await;
        let role = ["role", "replica"].map(|word| Value::BulkString(word.into()));
        if hello.is_ok_and(|hello| hello.chunks(2).any(|pair| pair == role)) {
            let message = format!("{}: the sentinel named a replica as the primary", config.url());
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        Ok(Connection::Single(primary, Some(sentinel)))
    }

    fn address(&self, host: &str, port: u16) -> RedisResult<ConnectionInfo> {
        let host = host.trim_matches(['[', ']']).to_owned();
        let address = match self.tls {
            Some(_) => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
            None => ConnectionAddr::Tcp(host, port),
        };
        Ok(address.into_connection_info()?.set_tcp_settings(no_delay()))
    }

    async fn node(
        &self,
        (host, port): (&str, u16),
        login: &RedisConnectionInfo,
    ) -> RedisResult<MultiplexedConnection> {
        let info = self.address(host, port)?.set_redis_settings(login.clone());
        let client = match &self.tls {
            Some(tls) => Client::build_with_tls(info, tls.clone())?,
            None => Client::open(info)?,
        };
        // The store's timeout stands in for the driver's, which is half a second.
        let patient =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        client.get_multiplexed_async_connection_with_config(&patient).await
    }

    async fn cluster(
        &self,
        config: &Config,
        host: &str,
        port: u16,
    ) -> RedisResult<ClusterConnection> {
        let seed = self.address(host, port)?.set_redis_settings(self.login.clone());
        let mut builder = ClusterClient::builder([seed])
            .retries(CLUSTER_RETRIES)
            .min_retry_wait(10)
            .max_retry_wait(100)
            .connection_timeout(leaf_driver::TimeShare::ONE_HOST.of(config.timeout()))
            .response_timeout(config.timeout())
            .tcp_settings(no_delay());
        if let Some(tls) = &self.tls {
            builder = builder.certs(tls.clone());
        }
        builder.build()?.get_async_connection().await
    }
}

fn login(user: Option<String>, password: Option<String>) -> RedisConnectionInfo {
    let mut login = RedisConnectionInfo::default().set_skip_set_lib_name();
    if let Some(user) = user {
        login = login.set_username(user);
    }
    if let Some(password) = password { login.set_password(password) } else { login }
}

fn no_delay() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}
