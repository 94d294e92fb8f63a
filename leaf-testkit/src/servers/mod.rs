//! Throwaway database servers on loopback, which leave nothing behind however the program ends.
//!
//! [`Server::start`] takes the first of these that works:
//!
//! 1. the URL in `LEAF_TEST_<DATABASE>_URL`;
//! 2. a container, where Docker has or can pull the image, which `LEAF_TEST_<DATABASE>_IMAGE`
//!    overrides;
//! 3. a local process, from programs on `PATH` or from conda-forge. Those are installed into
//!    `LEAF_TEST_CACHE` by `micromamba`, or without it by a tool that is built from Leaf's repository.
//!
//! `LEAF_TEST_SERVERS` set to `url`, `container` or `local` forces one way. A test that needs to
//! configure or kill its server starts a [`Process`], which is always local. The SQL servers'
//! empty data folders are kept in `LEAF_TEST_CACHE` too, and copied for each process.

mod binaries;
mod certificates;
mod container;
mod database;
mod install;
mod process;
mod reaper;
mod recipe;
mod template;

use std::{
    collections::BTreeMap,
    env, io,
    sync::{Mutex, PoisonError},
};

pub use self::{
    certificates::Certificates,
    database::{Database, PASSWORD},
    process::{Process, free_port},
    recipe::Recipe,
};
use self::{container::Container, reaper::Scratch};

/// A database to test against, stopped and removed on drop if it was started here.
///
/// ```
/// # use leaf_testkit::servers::{Database, Server};
/// let server = Server::start(Database::Sqlite)?;
/// assert!(server.url().starts_with("sqlite:"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Server {
    url: String,
    _owned: Option<Box<dyn std::fmt::Debug + Send + Sync>>,
}

impl Server {
    /// Finds or starts a server, blocking until it is ready.
    ///
    /// # Errors
    /// A message with each way to get one, and why it did not work.
    pub fn start(database: Database) -> io::Result<Self> {
        type Way = fn(Database) -> io::Result<Server>;
        let ways: [(&str, Way); 3] =
            [("url", Self::given), ("container", Self::container), ("local", Self::local)];
        let forced = env::var("LEAF_TEST_SERVERS").ok().filter(|way| !way.is_empty());
        if let Some(way) = forced.as_ref().filter(|way| ways.iter().all(|(name, _)| name != way)) {
            return Err(io::Error::other(format!(
                "LEAF_TEST_SERVERS is url, container or local, not {way:?}"
            )));
        }
        let mut report = format!("no {database} server; any one of these ways gives one:");
        for (name, way) in ways {
            // SQLite is a file whichever way is forced.
            let skipped =
                forced.as_ref().is_some_and(|way| way != name) && database != Database::Sqlite;
            match (!skipped).then(|| way(database)) {
                Some(Ok(server)) => return Ok(server),
                Some(Err(error)) => report += &format!("\n  {name}: {error}"),
                None => report += &format!("\n  {name}: ruled out by LEAF_TEST_SERVERS"),
            }
        }
        Err(io::Error::other(report))
    }

    /// The store's URL.
    pub fn url(&self) -> &str {
        &self.url
    }

    fn given(database: Database) -> io::Result<Self> {
        let variable = database.variable("URL");
        let url = env::var(&variable).map_err(|_| io::Error::other(format!("set {variable}")))?;
        Ok(Self { url, _owned: None })
    }

    fn container(database: Database) -> io::Result<Self> {
        let container = Container::start(&Recipe::new(database))?;
        Ok(Self { url: database.url(container.port), _owned: Some(Box::new(container)) })
    }

    fn local(database: Database) -> io::Result<Self> {
        if database == Database::Sqlite {
            let scratch = Scratch::new("KILL")?;
            let url = format!("sqlite://{}", scratch.path.join("leaf.db").display());
            return Ok(Self { url, _owned: Some(Box::new(scratch)) });
        }
        let process = Recipe::new(database).start()?;
        Ok(Self { url: process.url(), _owned: Some(Box::new(process)) })
    }
}

/// The URL of a server that all tests in this program share. It ends when the program does.
///
/// ```
/// # use leaf_testkit::servers::{Database, shared_url};
/// assert_eq!(shared_url(Database::Sqlite), shared_url(Database::Sqlite));
/// ```
///
/// # Panics
/// If there is no way to get one, listing the ways.
pub fn shared_url(database: Database) -> String {
    static SERVERS: Mutex<BTreeMap<Database, io::Result<Server>>> = Mutex::new(BTreeMap::new());
    let mut servers = SERVERS.lock().unwrap_or_else(PoisonError::into_inner);
    match servers.entry(database).or_insert_with(|| Server::start(database)) {
        Ok(server) => server.url.clone(),
        Err(error) => panic!("{error}"),
    }
}
