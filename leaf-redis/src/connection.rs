use leaf_core::{
    Error, ErrorKind, Result,
    backend::{Config, async_trait},
};
use leaf_driver::{Connector, TlsFiles};
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, Cmd, ConnectionAddr, ConnectionInfo,
    FromRedisValue, IntoConnectionInfo, Pipeline, RedisConnectionInfo, RedisError, RedisResult,
    TlsCertificates, Value,
    aio::{ConnectionLike, MultiplexedConnection},
    cluster::ClusterClient,
    cluster_async::ClusterConnection,
    cluster_routing::{
        MultipleNodeRoutingInfo, Route, RoutingInfo, SingleNodeRoutingInfo, SlotAddr,
    },
    io::tcp::TcpSettings,
};

/// Enough to follow a moved slot. Other retries are the allocator's job.
const CLUSTER_RETRIES: u32 = 2;

pub(crate) struct Redis {
    topology: Topology,
    login: RedisConnectionInfo,
    tls: Option<TlsCertificates>,
}

enum Topology {
    Single,
    Cluster,
    Sentinel { primary: String, login: RedisConnectionInfo },
}

#[derive(Clone)]
pub(crate) enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

/// A primary's address in a cluster, or `None` for the only one.
pub(crate) type Node = Option<(String, u16)>;

impl Redis {
    pub fn new(config: &Config) -> Result<Self> {
        let url = config.url();
        let invalid = |why: &str| Error::invalid(format!("{url}: {why}"));
        let path = url.path();
        let mut parts = path.split('/').filter(|part| !part.is_empty());
        let topology = match url.scheme().split_once('+') {
            Some((_, "cluster")) => Topology::Cluster,
            Some(_) => Topology::Sentinel {
                primary: parts.next().ok_or_else(|| invalid("add /NAME of the primary"))?.into(),
                login: login(None, config.option("leaf_sentinel_password")?),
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
            // With two providers linked and none chosen, the driver would panic.
            #[allow(
                deprecated,
                reason = "its successor is a long C build; a program can choose it"
            )]
            let _ = rustls::crypto::ring::default_provider().install_default();
            let identity = |(client_cert, client_key)| ClientTlsConfig { client_cert, client_key };
            TlsCertificates { client_tls: files.identity.map(identity), root_cert: files.ca }
        });
        Ok(Self { topology, login: login(url.user(), url.password()).set_db(database.into()), tls })
    }

    pub fn is_cluster(&self) -> bool {
        matches!(self.topology, Topology::Cluster)
    }

    pub fn has_sentinels(&self) -> bool {
        matches!(self.topology, Topology::Sentinel { .. })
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
            .connection_timeout(config.timeout() / 3)
            .response_timeout(config.timeout())
            .tcp_settings(no_delay());
        if let Some(tls) = &self.tls {
            builder = builder.certs(tls.clone());
        }
        builder.build()?.get_async_connection().await
    }
}

#[async_trait]
impl Connector for Redis {
    type Connection = Connection;

    const DEFAULT_PORT: u16 = 6379;

    async fn connect(&self, config: &Config, host: &str, port: u16) -> Result<Connection> {
        let failed = |error: RedisError| wrap(config, error);
        let (host, port) = match &self.topology {
            Topology::Single => (host.to_owned(), port),
            Topology::Cluster => {
                return self
                    .cluster(config, host, port)
                    .await
                    .map(Connection::Cluster)
                    .map_err(failed);
            }
            Topology::Sentinel { primary, login } => {
                let mut sentinel = self.node((host, port), login).await.map_err(failed)?;
                let mut ask = redis::cmd("SENTINEL");
                let ask = ask.arg("GET-MASTER-ADDR-BY-NAME").arg(primary);
                let address: Node = ask.query_async(&mut sentinel).await.map_err(failed)?;
                address.ok_or_else(|| {
                    let message = format!("{}: no primary is named {primary:?}", config.url());
                    Error::invalid(message)
                })?
            }
        };
        self.node((&host, port), &self.login).await.map(Connection::Single).map_err(failed)
    }
}

impl Connection {
    /// Sends all commands down the one connection to `key`'s primary, as `WAIT` needs. A
    /// command's own error is among the replies.
    pub async fn pipeline(self, key: &str, pipeline: &Pipeline) -> RedisResult<Vec<Value>> {
        let count = pipeline.len();
        let replies = match self {
            Self::Single(mut single) => single.req_packed_commands(pipeline, 0, count).await?,
            Self::Cluster(mut cluster) => {
                let route =
                    SingleNodeRoutingInfo::SpecificNode(Route::with_key(key, SlotAddr::Master));
                cluster.route_pipeline(pipeline.clone(), 0, count, route).await?
            }
        };
        Ok(replies)
    }

    pub async fn ask<T: FromRedisValue>(self, node: &Node, command: &Cmd) -> RedisResult<T> {
        match (self, node.clone()) {
            (Self::Cluster(mut cluster), Some((host, port))) => {
                let route =
                    RoutingInfo::SingleNode(SingleNodeRoutingInfo::ByAddress { host, port });
                let reply = cluster.route_command(command.clone(), route).await?;
                Ok(T::from_redis_value(reply.extract_error()?)?)
            }
            (Self::Cluster(mut cluster), None) => command.query_async(&mut cluster).await,
            (Self::Single(mut single), _) => command.query_async(&mut single).await,
        }
    }

    pub async fn primaries(self) -> RedisResult<Vec<Node>> {
        let Self::Cluster(mut cluster) = self else { return Ok(vec![None]) };
        let all = RoutingInfo::MultiNode((MultipleNodeRoutingInfo::AllMasters, None));
        let replies = cluster.route_command(redis::cmd("PING"), all).await?.extract_error()?;
        let replies: Vec<(String, Value)> = FromRedisValue::from_redis_value(replies)?;
        let node = |(address, _): &(String, Value)| {
            let (host, port) = address.rsplit_once(':')?;
            Some((host.to_owned(), port.parse().ok()?))
        };
        Ok(replies.iter().map(node).collect())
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

pub(crate) fn wrap(config: &Config, error: RedisError) -> Error {
    let detail = error.to_string();
    let says = |texts: &[&str]| texts.iter().any(|text| detail.contains(text));
    // By text, because scripts and the cluster client bury the code in their own messages.
    let kind = if says(&["NOAUTH", "NoPerm", "WRONGPASS", "ACL failure", "uthentication failed"]) {
        ErrorKind::Denied
    } else if says(&["WRONGTYPE", "not an integer"]) {
        ErrorKind::InvalidData
    } else if error.kind() == redis::ErrorKind::InvalidClientConfig
        || says(&["DB index", "cluster support disabled", "unknown command"])
    {
        ErrorKind::InvalidInput
    } else {
        // READONLY is among these, so a demoted primary is left for a new connection.
        ErrorKind::Unavailable
    };
    config.driver_error(kind, detail, error)
}
