use std::collections::HashMap;

use leaf_core::{
    Error, Result,
    backend::{Audit, Finding},
};
use redis::InfoDict;

use crate::{connection::Node, server::Server};

pub(crate) async fn audit(server: &Server) -> Result<Audit> {
    let mut name = "Redis".to_owned();
    let mut findings: Vec<Finding> = Vec::new();
    for node in server.primaries().await? {
        let info: InfoDict = match server.ask(&node, &redis::cmd("INFO")).await {
            // Without a login at all, the next command fails too.
            Err(error) if !error.is_retryable() && can_read(server).await? => {
                let fact = "this user cannot see whether the server keeps its data";
                return Ok(Audit::new(name).with(Finding::at_risk(fact, "grant it +info")));
            }
            info => info?,
        };
        let text = |field: &str| info.get::<String>(field).unwrap_or_default();
        check_scheme(server, &node, &(text("redis_mode") + &text("server_mode")))?;
        name = match text("valkey_version").as_str() {
            "" => format!("Redis {}", text("redis_version")),
            version => format!("Valkey {version}"),
        };
        for finding in [
            persistence(server, &node, &text("aof_enabled")).await,
            eviction(&text("maxmemory_policy")),
            replication(server, &text("role"), info.get("connected_slaves").unwrap_or(0)),
        ] {
            if !findings.contains(&finding) {
                findings.push(finding);
            }
        }
    }
    Ok(Audit::new(name).with_all(findings))
}

async fn can_read(server: &Server) -> Result<bool> {
    let probe = format!("{}:", server.config().table());
    server.ask::<bool>(&None, redis::cmd("EXISTS").arg(probe)).await.map(|_| true)
}

fn check_scheme(server: &Server, node: &Node, mode: &str) -> Result<()> {
    if node.is_some() || !matches!(mode, "cluster" | "sentinel") {
        return Ok(());
    }
    let message = format!("{} is in {mode} mode: use redis+{mode}://", server.config().url());
    Err(Error::invalid(message))
}

async fn persistence(server: &Server, node: &Node, aof_enabled: &str) -> Finding {
    const REMEDY: &str = "set appendonly yes and appendfsync always";
    match aof_enabled {
        "1" => {}
        "0" => {
            return Finding::unsafe_because("AOF is off, so a crash rolls counters back", REMEDY);
        }
        _ => return Finding::at_risk("the server does not say whether AOF is on", REMEDY),
    }
    let mut read = redis::cmd("CONFIG");
    read.arg("GET").arg("*appendfsync*");
    let settings: HashMap<String, String> = server.ask(node, &read).await.unwrap_or_default();
    let setting = |name: &str| settings.get(name).map(String::as_str);
    match (setting("appendfsync"), setting("no-appendfsync-on-rewrite")) {
        (Some("always"), Some("yes")) => Finding::at_risk(
            "the AOF is not synced while it is rewritten",
            "set no-appendfsync-on-rewrite no",
        ),
        (Some("always"), _) => Finding::safe("appendfsync always syncs every write"),
        (Some(policy), _) => {
            Finding::at_risk(format!("appendfsync {policy} loses writes on power loss"), REMEDY)
        }
        (None, _) => Finding::at_risk("AOF is on, but this user cannot read appendfsync", REMEDY),
    }
}

fn eviction(policy: &str) -> Finding {
    const REMEDY: &str = "set maxmemory-policy noeviction";
    if policy.is_empty() {
        Finding::at_risk("the server does not say whether it evicts keys", REMEDY)
    } else if policy.starts_with("allkeys") {
        Finding::unsafe_because(format!("maxmemory-policy {policy} can evict a counter"), REMEDY)
    } else {
        Finding::safe(format!("maxmemory-policy {policy} evicts no counter"))
    }
}

fn replication(server: &Server, role: &str, replicas: u16) -> Finding {
    let replicas = replicas.max(server.link.connector().has_sentinels().into());
    match server.wait_replicas {
        _ if role == "slave" => {
            Finding::at_risk("the server is a replica", "connect to the primary")
        }
        waited if waited < replicas => Finding::at_risk(
            "a replica may lack a reservation when it is promoted",
            format!("set leaf_wait_replicas={replicas}"),
        ),
        0 => Finding::safe("no replica is connected"),
        waited => Finding::safe(format!("every write waits for {waited} replica(s)")),
    }
}
