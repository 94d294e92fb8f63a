//! Whether two URLs lead to one server, or even to the same counters.

use std::{
    collections::BTreeMap,
    fs,
    path::{self, PathBuf},
    time::Duration,
};

use leaf_any::{Result, backend::StoreUrl};
use tokio::{net::lookup_host, time::timeout};

const LOOKUP_TIME: Duration = Duration::from_secs(1);
/// Options that have no say in where the counters are.
const HARMLESS: [&str; 2] = ["leaf_allow_unsafe", "leaf_timeout_ms"];

#[derive(Eq, PartialEq)]
pub enum Overlap {
    None,
    SameServer,
    SameStore,
}

/// It sees through other spellings of a path or a host, but not through a proxy.
pub async fn overlap(one: &StoreUrl, other: &StoreUrl) -> Result<Overlap> {
    let (kind, port) = kind_and_port(one);
    if kind != kind_and_port(other).0 {
        return Ok(Overlap::None);
    }
    let has_same_options = options(one.clone())? == options(other.clone())?;
    if kind == "sqlite" {
        return Ok(match (file(one) == file(other), has_same_options) {
            (false, _) => Overlap::None,
            (true, false) => Overlap::SameServer,
            (true, true) => Overlap::SameStore,
        });
    }
    let (ours, theirs) = tokio::join!(addresses(one, port), addresses(other, port));
    if !ours.iter().any(|address| theirs.contains(address)) {
        return Ok(Overlap::None);
    }
    let is_same = has_same_options && one.path() == other.path() && one.user() == other.user();
    Ok(if is_same { Overlap::SameStore } else { Overlap::SameServer })
}

fn kind_and_port(url: &StoreUrl) -> (&str, u16) {
    match url.scheme().split('+').next().unwrap_or_default() {
        "mysql" | "mariadb" => ("mysql", 3306),
        "postgres" | "postgresql" => ("postgres", 5432),
        "mongodb" => ("mongodb", 27017),
        "redis" | "rediss" => ("redis", 6379),
        "etcd" | "etcds" => ("etcd", 2379),
        "leaf" | "leafs" => ("leaf", 8080),
        other => (other, 0),
    }
}

fn options(mut url: StoreUrl) -> Result<BTreeMap<String, Option<String>>> {
    let names = url.parameter_names().filter(|name| !HARMLESS.contains(name));
    let names: Vec<String> = names.map(str::to_owned).collect();
    names.into_iter().map(|name| Ok((name.clone(), url.take_parameter(&name)?))).collect()
}

fn file(url: &StoreUrl) -> PathBuf {
    let path = url.path();
    fs::canonicalize(&path).or_else(|_| path::absolute(&path)).unwrap_or_else(|_| path.into())
}

/// Each host as it is written, and as it resolves.
async fn addresses(url: &StoreUrl, default_port: u16) -> Vec<String> {
    let mut addresses: Vec<String> = Vec::new();
    for (host, port) in url.hosts(default_port) {
        let written = format!("{host}:{port}");
        if let Ok(Ok(found)) = timeout(LOOKUP_TIME, lookup_host(written.clone())).await {
            addresses.extend(found.map(|address| address.to_string()));
        }
        addresses.push(written);
    }
    addresses
}
