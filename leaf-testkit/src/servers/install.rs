//! Installs a server from conda-forge, once for all the test programs of a user.

use std::{
    env,
    fs::{self, File},
    io::{self, ErrorKind::NotFound, Write},
    path::{Path, PathBuf},
    process::Command,
};

use super::Database;

/// It is there in a checkout, and in a dependency by git, but not in the published package.
const INSTALLER_SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tools/install-server");

/// Gives the folder that has the database's programs.
pub(super) fn install(database: Database, program: &str) -> io::Result<PathBuf> {
    let advice = format!("put {program} on PATH");
    let package = database.conda_package().ok_or_else(|| io::Error::other(advice.clone()))?;
    install_package(package, &advice)
}

/// Gives the package's folder of programs. `advice` says how else to get them.
pub(super) fn install_package(package: &str, advice: &str) -> io::Result<PathBuf> {
    install_once(package, &cache_folder()).map_err(|why| {
        io::Error::other(format!("{advice}, or micromamba to install {package} ({why})"))
    })
}

fn install_once(package: &str, cache: &Path) -> io::Result<PathBuf> {
    let prefix = cache.join(package);
    fs::create_dir_all(cache)?;
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;
    if !prefix.join("installed").exists() {
        // An interrupted install may have left half a prefix.
        let _ = fs::remove_dir_all(&prefix);
        announce(&format!("installing {package} into {}", prefix.display()));
        match with_micromamba(package, &prefix) {
            Err(error) if error.kind() == NotFound && Path::new(INSTALLER_SOURCE).exists() => {
                with_our_installer(package, &prefix, cache)?;
            }
            result => result?,
        }
        File::create(prefix.join("installed"))?;
    }
    Ok(prefix.join("bin"))
}

fn with_micromamba(package: &str, prefix: &Path) -> io::Result<()> {
    let mut command = Command::new("micromamba");
    command.args(["create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge", "-p"]);
    run(command.arg(prefix).arg(package))
}

fn with_our_installer(package: &str, prefix: &Path, cache: &Path) -> io::Result<()> {
    let root = cache.join("installer");
    let build = cache.join("installer-build");
    let installer = root.join("bin/leaf-install-server");
    if !installer.exists() {
        announce("there is no micromamba, so an installer is built first, which takes minutes");
        let mut cargo = Command::new("cargo");
        cargo.args(["install", "--quiet", "--locked", "--debug", "--path", INSTALLER_SOURCE]);
        run(cargo.arg("--root").arg(&root).arg("--target-dir").arg(&build))?;
        fs::remove_dir_all(&build)?;
    }
    run(Command::new(installer).arg(package).arg(prefix).arg(cache.join("downloads")))
}

pub(super) fn run(command: &mut Command) -> io::Result<()> {
    let output = command.output()?;
    if output.status.success() {
        return Ok(());
    }
    Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim()))
}

/// Writes straight to standard error. The test harness holds back the text of `eprintln!`, and the
/// wait would look like a hang.
fn announce(text: &str) {
    let _ = writeln!(io::stderr(), "leaf-testkit: {text}");
}

pub(super) fn cache_folder() -> PathBuf {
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
