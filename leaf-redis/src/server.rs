//! Commands and scripts, sent over the shared connection.

use std::time::SystemTime;

use leaf_core::{Error, ErrorKind, Key, Result, backend::Config};
use leaf_driver::Reconnecting;
use redis::{Cmd, FromRedisValue, RedisError, ToRedisArgs};

use crate::connection::{Connection, Node, Redis, wrap};

pub(crate) struct Server {
    pub link: Reconnecting<Redis>,
    pub wait_replicas: u16,
}

impl Server {
    pub fn new(config: Config) -> Result<Self> {
        let wait_replicas = config.option("leaf_wait_replicas")?.unwrap_or(0);
        Ok(Self { link: Reconnecting::new(Redis::new(&config)?, config)?, wait_replicas })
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

    pub fn name(&self, key: &str) -> String {
        format!("{}:{key}", self.config().table())
    }

    /// Runs a script on the time and `values`, and waits for the replicas.
    pub async fn write<T: FromRedisValue>(
        &self,
        script: &str,
        key: &Key,
        values: impl ToRedisArgs,
    ) -> Result<T> {
        let (config, name, wanted) = (self.config(), self.name(key.as_str()), self.wait_replicas);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let mut pipeline = redis::pipe();
        pipeline.cmd("EVAL").arg(script).arg(1).arg(&name).arg(now).arg(values);
        if wanted > 0 {
            // A third, so that a second try on a new connection still ends in time.
            let patience_ms = config.timeout().as_millis().div_ceil(3) as u64;
            pipeline.cmd("WAIT").arg(wanted).arg(patience_ms);
        }
        let call = |connection: Connection| async {
            let failed = |error: RedisError| wrap(config, error);
            let mut replies =
                connection.pipeline(&name, &pipeline).await.map_err(failed)?.into_iter();
            let outcome = T::from_redis_value(replies.next().unwrap_or_default());
            match replies.next().map_or(Ok(0), u16::from_redis_value).unwrap_or_default() {
                copies if copies >= wanted => outcome.map_err(|error| failed(error.into())),
                copies => Err(Error::new(
                    ErrorKind::Unavailable,
                    format!("{}: {copies} of {wanted} replicas confirmed the write", config.url()),
                )),
            }
        };
        self.link.run(call).await
    }
}
