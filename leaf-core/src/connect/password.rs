//! A password that can change while the process runs.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use futures_util::future::BoxFuture;

use crate::{Error, ErrorKind, Result};

/// A backend that lists this among its options also takes a provider.
pub(super) const FILE_OPTION: &str = "leaf_password_file";
/// A cloud's signed token can take several kibibytes.
const MAX_BYTES: usize = 64 * 1024;
/// More than there are connections, each of which may have logged in with another.
const MAX_REMEMBERED: usize = 16;

pub(super) type Provider =
    Box<dyn Fn() -> BoxFuture<'static, Result<String, String>> + Send + Sync>;

pub(super) enum Source {
    File(PathBuf),
    Provider(Provider),
}

pub(super) struct Passwords {
    source: Source,
    /// The latest ones, to keep out of messages.
    given: Mutex<VecDeque<String>>,
}

impl Passwords {
    pub fn new(source: Source) -> Self {
        Self { source, given: Mutex::default() }
    }

    pub async fn ask(&self) -> Result<String> {
        let answer = match &self.source {
            Source::File(path) => {
                read(path).map_err(|why| format!("cannot read {FILE_OPTION} {path:?}: {why}"))
            }
            Source::Provider(provider) => {
                provider().await.map_err(|why| format!("the password provider failed: {why}"))
            }
        };
        let password = answer.map_err(|message| self.failure(message))?;
        let mut given = self.given();
        given.retain(|old| *old != password);
        given.push_front(password.clone());
        given.truncate(MAX_REMEMBERED);
        Ok(password)
    }

    /// Hides each of the latest passwords.
    pub fn redact(&self, text: String) -> String {
        self.given().iter().fold(text, |text, password| redact(text, password))
    }

    fn given(&self) -> MutexGuard<'_, VecDeque<String>> {
        self.given.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A file that was never read is likely misnamed, which is the user's to mend. One that was read
    /// before is likely being replaced, so its failure is retried.
    fn failure(&self, message: String) -> Error {
        let is_misnamed = self.given().is_empty() && matches!(self.source, Source::File(_));
        let kind = if is_misnamed { ErrorKind::InvalidInput } else { ErrorKind::Unavailable };
        Error::new(kind, self.redact(message))
    }
}

pub(super) fn redact(text: String, password: &str) -> String {
    // Hiding a shorter password would garble ordinary words, and give it away by doing so.
    if password.len() >= 6 { text.replace(password, "***") } else { text }
}

fn read(path: &Path) -> io::Result<String> {
    let text = io::read_to_string(File::open(path)?.take(MAX_BYTES as u64 + 1))?;
    let password = text.trim_start_matches('\u{feff}').trim_matches(['\r', '\n']);
    if password.is_empty() || text.len() > MAX_BYTES || password.contains(char::is_control) {
        return Err(io::Error::other("it must hold the password alone, on one line under 64 KiB"));
    }
    Ok(password.to_owned())
}
