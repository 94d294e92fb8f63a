//! Whether two URLs lead to one server, or even to the same counters.

use std::{
    fs,
    path::{self, Path, PathBuf},
    time::Duration,
};

use leaf_any::{
    Error, Result,
    backend::{Address, Location, StoreUrl},
};
use tokio::{net::lookup_host, time::timeout};

const LOOKUP_TIME: Duration = Duration::from_secs(1);

#[derive(Debug, Eq, PartialEq)]
pub enum Overlap {
    None,
    SameServer,
    SameStore,
}

/// It sees through other spellings of a URL, a path or a host, but not through a proxy.
pub async fn overlap(primary: &StoreUrl, witness: &StoreUrl) -> Result<Overlap> {
    let primary = leaf_any::locate(primary.expose())?;
    let witness = leaf_any::locate(witness.expose())
        .map_err(|error| Error::new(error.kind(), format!("in the witness: {error}")))?;
    let (ours, theirs) = tokio::join!(resolve(&primary), resolve(&witness));
    Ok(if !ours.iter().any(|address| theirs.contains(address)) {
        Overlap::None
    } else if primary.names() == witness.names() {
        Overlap::SameStore
    } else {
        Overlap::SameServer
    })
}

/// Each address as it is written, and as it resolves.
async fn resolve(location: &Location) -> Vec<Address> {
    let mut all = location.addresses().to_vec();
    for address in location.addresses() {
        match address {
            Address::Path(path) => all.push(Address::Path(real_path(path))),
            Address::Tcp(host, port) => {
                if let Ok(Ok(found)) = timeout(LOOKUP_TIME, lookup_host((&**host, *port))).await {
                    all.extend(found.map(|found| Address::Tcp(found.ip().to_string(), *port)));
                }
            }
        }
    }
    all
}

/// The path without links, as far as it exists.
fn real_path(path: &Path) -> PathBuf {
    let path = path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = path
        .ancestors()
        .find_map(|start| Some(fs::canonicalize(start).ok()?.join(path.strip_prefix(start).ok()?)));
    resolved.unwrap_or(path)
}
