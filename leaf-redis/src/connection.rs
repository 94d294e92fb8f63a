//! An open connection, to one server or to a cluster.

use std::{
    collections::HashSet,
    sync::{Arc, OnceLock},
};

use redis::{
    Cmd, FromRedisValue, Pipeline, RedisResult, Value,
    aio::{ConnectionLike, MultiplexedConnection},
    cluster_async::ClusterConnection,
    cluster_routing::{
        MultipleNodeRoutingInfo, Route, RoutingInfo, SingleNodeRoutingInfo, SlotAddr,
    },
};

#[derive(Clone)]
pub(crate) enum Connection {
    /// With the sentinel that named the server, if one did.
    Single(MultiplexedConnection, Option<MultiplexedConnection>),
    /// The driver reconnects to a node without telling us, so writes are checked against the
    /// `run_id`s of the primaries that were audited.
    Cluster(ClusterConnection, Arc<OnceLock<HashSet<String>>>),
}

/// A primary's address in a cluster, or `None` for the only one.
pub(crate) type Node = Option<(String, u16)>;

impl Connection {
    /// Sends all commands down the one connection to `key`'s primary, as `WAIT` needs. A
    /// command's own error is among the replies.
    pub async fn pipeline(self, key: &str, pipeline: &Pipeline) -> RedisResult<Vec<Value>> {
        let count = pipeline.len();
        let replies = match self {
            Self::Single(mut single, _) => single.req_packed_commands(pipeline, 0, count).await?,
            Self::Cluster(mut cluster, _) => {
                let route =
                    SingleNodeRoutingInfo::SpecificNode(Route::with_key(key, SlotAddr::Master));
                cluster.route_pipeline(pipeline.clone(), 0, count, route).await?
            }
        };
        Ok(replies)
    }

    pub async fn ask<T: FromRedisValue>(self, node: &Node, command: &Cmd) -> RedisResult<T> {
        match (self, node.clone()) {
            (Self::Cluster(mut cluster, _), Some((host, port))) => {
                let route =
                    RoutingInfo::SingleNode(SingleNodeRoutingInfo::ByAddress { host, port });
                let reply = cluster.route_command(command.clone(), route).await?;
                Ok(T::from_redis_value(reply.extract_error()?)?)
            }
            (Self::Cluster(mut cluster, _), None) => command.query_async(&mut cluster).await,
            (Self::Single(mut single, _), _) => command.query_async(&mut single).await,
        }
    }

    pub async fn primaries(self) -> RedisResult<Vec<Node>> {
        let Self::Cluster(mut cluster, _) = self else { return Ok(vec![None]) };
        let all = RoutingInfo::MultiNode((MultipleNodeRoutingInfo::AllMasters, None));
        let replies = cluster.route_command(redis::cmd("PING"), all).await?.extract_error()?;
        let replies: Vec<(String, Value)> = FromRedisValue::from_redis_value(replies)?;
        Ok(replies.iter().map(|(address, _)| parse_address(address)).collect())
    }

    /// `None` outside a cluster, and for a user who may not read them.
    pub fn audited_run_ids(&self) -> Option<&HashSet<String>> {
        if let Self::Cluster(_, run_ids) = self { run_ids.get() } else { None }
    }
}

pub(crate) fn parse_address(address: &str) -> Node {
    let (host, port) = address.rsplit_once(':')?;
    Some((host.to_owned(), port.parse().ok()?))
}
