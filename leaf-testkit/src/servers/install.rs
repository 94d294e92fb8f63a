//! Installs a server from conda-forge, once for all the test programs of a user.

use std::{
    env,
    fs::{self, File},
    io,
    path::PathBuf,
    process::Command,
};

use super::Database;

pub(super) fn install(database: Database, program: &str) -> io::Result<PathBuf> {
    let advice = format!("put {program} on PATH");
    let package = database.conda_package().ok_or_else(|| io::Error::other(advice.clone()))?;
    let failed = |why: &dyn std::fmt::Display| {
        io::Error::other(format!("{advice}, or micromamba to install {package} ({why})"))
    };
    let cache = cache_folder();
    let prefix = cache.join(package);
    fs::create_dir_all(&cache).map_err(|error| failed(&error))?;
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;
    if !prefix.join("installed").exists() {
        // An interrupted install may have left half a prefix.
        let _ = fs::remove_dir_all(&prefix);
        let output = Command::new("micromamba")
            .args(["create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge", "-p"])
            .arg(&prefix)
            .arg(package)
            .output()
            .map_err(|error| failed(&error))?;
        if !output.status.success() {
            return Err(failed(&String::from_utf8_lossy(&output.stderr).trim()));
        }
        File::create(prefix.join("installed"))?;
    }
    Ok(prefix.join("bin"))
}

fn cache_folder() -> PathBuf {
    if let Some(folder) = env::var_os("LEAF_TEST_CACHE") {
        return folder.into();
    }
    // PostgreSQL will run as nobody, who cannot enter root's home.
    let base = if rustix::process::geteuid().is_root() {
        Some(PathBuf::from("/var/cache"))
    } else {
        let home = env::home_dir().map(|home| home.join(".cache"));
        env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or(home)
    };
    base.unwrap_or_else(env::temp_dir).join("leaf-testkit")
}
