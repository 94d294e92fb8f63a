//! Commands and scripts, sent over the shared connection.

use futures_util::future::join_all;
use leaf_core::{
    Error, ErrorKind, Key, Result,
    backend::{Audit, BatchResult, Config, async_trait},
};
use leaf_driver::{Connector, Reconnecting};
use redis::{Cmd, FromRedisValue, Pipeline, RedisError, Value};

use crate::{
    audit::Auditor,
    connection::{Connection, Node},
    dialer::Dialer,
    errors::wrap,
    info::Info,
    shape::Shape,
};

/// Few round trips beside a million other keys, each of which blocks the server for some 10 ms.
const SCAN_COUNT: u32 = 10_000;

pub(crate) struct Server {
    pub link: Reconnecting<Redis>,
    pub shape: Shape,
}

pub(crate) struct Redis {
    is_cluster: bool,
    wait_replicas: u16,
}

#[async_trait]
impl Connector for Redis {
    type Connection = Connection;

    const DEFAULT_PORT: u16 = 6379;

    async fn connect(&self, config: &Config, host: &str, port: u16) -> Result<Connection> {
        Dialer::new(config)?.connect(config, host, port).await
    }

    async fn audit(&self, config: &Config, connection: Connection) -> Result<Audit> {
        let dialer = &Dialer::new(config)?;
        Auditor { config, dialer, connection, wait_replicas: self.wait_replicas }.audit().await
    }
}

/// A write waits for the replicas.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
}

impl Server {
    pub fn new(config: Config) -> Result<Self> {
        let wait_replicas = config.option("leaf_wait_replicas")?.unwrap_or(0);
        let redis =
            Redis { is_cluster: config.url().scheme().ends_with("+cluster"), wait_replicas };
        Ok(Self { shape: Shape::of(&config), link: Reconnecting::new(redis, config)? })
    }

    pub fn is_cluster(&self) -> bool {
        self.link.connector().is_cluster
    }

    pub fn waits_for_replicas(&self) -> bool {
        self.link.connector().wait_replicas > 0
    }

    pub fn config(&self) -> &Config {
        self.link.config()
    }

    pub async fn ask<T: FromRedisValue>(&self, node: &Node, command: &Cmd) -> Result<T> {
        let call = |connection: Connection| async move {
            connection.ask(node, command).await.map_err(|error| wrap(self.config(), error))
        };
        self.link.run(call).await
    }

    pub async fn primaries(&self) -> Result<Vec<Node>> {
        let call = |connection: Connection| async move {
            connection.primaries().await.map_err(|error| wrap(self.config(), error))
        };
        self.link.run(call).await
    }

    /// One step of a `SCAN`: the position to go on from, which is 0 at the end, and some names.
    pub async fn scan(
        &self,
        node: &Node,
        position: u64,
        pattern: &str,
    ) -> Result<(u64, Vec<Vec<u8>>)> {
        let mut scan = redis::cmd("SCAN");
        self.ask(node, scan.arg(position).arg("MATCH").arg(pattern).arg("COUNT").arg(SCAN_COUNT))
            .await
    }

    /// Sends one key's command.
    pub async fn one<T: FromRedisValue>(
        &self,
        access: Access,
        key: &str,
        command: Cmd,
    ) -> Result<T> {
        let reply = self.pipeline(access, key, [command]).await?.pop();
        self.parse(reply.unwrap_or_default())
    }

    /// Sends a command for each key, in one round trip.
    pub async fn each<T: FromRedisValue>(
        &self,
        access: Access,
        commands: Vec<(&Key, Cmd)>,
    ) -> BatchResult<T> {
        let Some((first, _)) = commands.first() else { return Ok(Vec::new()) };
        if self.is_cluster() {
            // Only the driver knows each key's node. It still sends what it has for one together.
            return Ok(join_all(
                commands.into_iter().map(|(key, command)| self.one(access, key.as_str(), command)),
            )
            .await);
        }
        let replies = self
            .pipeline(access, first.as_str(), commands.into_iter().map(|(_, command)| command))
            .await?;
        Ok(replies.into_iter().map(|reply| self.parse(reply)).collect())
    }

    /// Sends the commands to the primary that has `key`.
    async fn pipeline(
        &self,
        access: Access,
        key: &str,
        commands: impl IntoIterator<Item = Cmd>,
    ) -> Result<Vec<Value>> {
        let config = self.config();
        let name = self.shape.name(key);
        let wanted = if access == Access::Write { self.link.connector().wait_replicas } else { 0 };
        let mut pipeline = Pipeline::new();
        for command in commands {
            pipeline.add_command(command);
        }
        if wanted > 0 {
            // A third, so that a second try on a new connection still ends in time.
            let patience_ms = config.timeout().as_millis().div_ceil(3) as u64;
            pipeline.cmd("WAIT").arg(wanted).arg(patience_ms);
        }
        let call = |connection: Connection| async {
            let mut replies = self.send(connection, access, &name, &pipeline).await?;
            // An error such as READONLY is the server's, and calls for a new connection.
            let errors = replies.iter().filter(|reply| matches!(reply, Value::ServerError(_)));
            let mut errors = errors.filter_map(|reply| self.parse::<Value>(reply.clone()).err());
            if let Some(error) = errors.find(Error::is_retryable) {
                return Err(error);
            }
            match replies
                .pop_if(|_| wanted > 0)
                .map_or(Ok(0), |copies| self.parse::<u16>(copies))?
            {
                copies if copies >= wanted => Ok(replies),
                copies => Err(Error::new(
                    ErrorKind::Unavailable,
                    format!("{}: {copies} of {wanted} replicas confirmed the write", config.url()),
                )),
            }
        };
        self.link.run(call).await
    }

    /// A write to a cluster also asks which process answered, since it may not be one that was
    /// audited. The error then brings a new connection, and with it an audit.
    async fn send(
        &self,
        connection: Connection,
        access: Access,
        name: &str,
        pipeline: &Pipeline,
    ) -> Result<Vec<Value>> {
        let failed = |error: RedisError| wrap(self.config(), error);
        let Some(audited) = connection.audited_run_ids().filter(|_| access == Access::Write) else {
            return connection.pipeline(name, pipeline).await.map_err(failed);
        };
        let mut pipeline = pipeline.clone();
        pipeline.cmd("INFO").arg("server");
        let mut replies = connection.clone().pipeline(name, &pipeline).await.map_err(failed)?;
        let info = self.parse(replies.pop().unwrap_or_default()).map(Info);
        if info.is_ok_and(|info| info.get("run_id").is_some_and(|id| audited.contains(id))) {
            return Ok(replies);
        }
        let message = format!("{}: a primary was restarted or replaced", self.config().url());
        Err(Error::new(ErrorKind::Unavailable, message))
    }

    fn parse<T: FromRedisValue>(&self, reply: Value) -> Result<T> {
        let parsed = reply.extract_error().and_then(|value| Ok(T::from_redis_value(value)?));
        parsed.map_err(|error: RedisError| wrap(self.config(), error))
    }
}
