use std::path::PathBuf;

use super::{Config, StoreUrl, url::decode};

/// Where a URL leads, in a form that is the same for every spelling of it.
///
/// ```
/// # use leaf_core::backend::{Config, Location};
/// let locate = |url| Config::from_url(url, &[]).map(|config| Location::of(&config, 2379));
/// assert_eq!(locate("etcd://DB")?, locate("etcd://app@db:2379/?leaf_table=leaf_alloc")?);
/// assert_ne!(locate("etcd://db")?, locate("etcd://db?leaf_table=ids")?);
/// # Ok::<(), leaf_core::Error>(())
/// ```
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Location {
    addresses: Vec<Address>,
    names: Vec<String>,
}

impl Location {
    /// `addresses` all lead to the same data, and `names` pick the counters there, such as a
    /// database and a table.
    pub fn new(addresses: Vec<Address>, names: &[&str]) -> Self {
        Self { addresses, names: names.iter().map(|name| (*name).to_owned()).collect() }
    }

    /// For a URL whose hosts, path and table say it all.
    pub fn of(config: &Config, default_port: u16) -> Self {
        let path = config.url().path();
        let addresses = Address::of_hosts(config.url(), default_port);
        Self::new(addresses, &[path.trim_matches('/'), config.table()])
    }

    /// The servers or the file.
    pub fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    /// What picks the counters at those addresses.
    pub fn names(&self) -> &[String] {
        &self.names
    }
}

/// A server or a file.
///
/// ```
/// # use leaf_core::backend::Address;
/// assert_eq!(Address::of_host("[::1]", 5432), Address::Tcp("::1".to_owned(), 5432));
/// ```
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Address {
    /// A host and a port.
    Tcp(String, u16),
    /// A database file or a Unix socket.
    Path(PathBuf),
}

impl Address {
    /// A host's name or IP address, or the path of a socket if it starts with `/`.
    pub fn of_host(host: &str, port: u16) -> Self {
        if host.starts_with('/') {
            return Self::Path(host.into());
        }
        Self::Tcp(host.trim_matches(['[', ']', '.']).to_ascii_lowercase(), port)
    }

    /// The hosts that a URL names.
    pub fn of_hosts(url: &StoreUrl, default_port: u16) -> Vec<Self> {
        let hosts = url.hosts(default_port);
        hosts.iter().map(|(host, port)| Self::of_host(&decode(host), *port)).collect()
    }
}
