//! A data folder that is initialised once and then copied, for all the test programs of a user.
//!
//! MySQL takes seconds to initialise one, and the tests start dozens of servers.

use std::{
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io,
    path::{Path, PathBuf},
    process::Command,
};

use super::{
    Database,
    install::{cache_folder, run},
};

pub(super) struct Template(PathBuf);

impl Template {
    /// Another version of `program`, or another `script`, has another template.
    pub fn of(database: Database, program: &Path, script: &str) -> io::Result<Self> {
        let mut hasher = DefaultHasher::new();
        (program, fs::metadata(program)?.modified()?, script).hash(&mut hasher);
        let name = format!("{database}-{:016x}", hasher.finish());
        Ok(Self(cache_folder().join("templates").join(name)))
    }

    /// Makes the folder `data`. If there is no template yet, `initialise` makes it, and a copy
    /// becomes the template.
    pub fn copy_or_initialise(
        &self,
        data: &Path,
        initialise: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        // A server from `PATH` must also work for a user who has no cache to write to.
        let Ok(lock) = self.lock() else { return initialise() };
        let complete = self.0.join("data");
        if complete.exists() {
            drop(lock);
            return copy(&complete, data);
        }
        initialise()?;
        // An interrupted copy may have left half a folder.
        let partial = self.0.join("partial");
        let _ = fs::remove_dir_all(&partial);
        copy(data, &partial)?;
        // MySQL keeps its UUID in this file, and a replica must not have its primary's.
        let _ = fs::remove_file(partial.join("auto.cnf"));
        fs::rename(partial, complete)
    }

    fn lock(&self) -> io::Result<File> {
        fs::create_dir_all(&self.0)?;
        let lock = File::create(self.0.join("lock"))?;
        lock.lock()?;
        Ok(lock)
    }
}

/// Keeps owners and modes, which PostgreSQL checks.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    run(Command::new("cp").arg("-a").arg(from).arg(to))
}
