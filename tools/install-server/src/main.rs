//! Installs a package of conda-forge's, and what it depends on, into a folder.

use std::{env, path::Path};

use anyhow::{Context, Result, bail};
use rattler::{install::Installer, package_cache::PackageCache};
use rattler_conda_types::{
    Channel, ChannelConfig, MatchSpec, ParseStrictness, RepoDataRecord, Subdir,
};
use rattler_repodata_gateway::Gateway;
use rattler_solve::{SolverImpl, SolverTask, resolvo::Solver};
use rattler_virtual_packages::{VirtualPackageOverrides, VirtualPackages};

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [package, prefix, downloads] = &arguments[..] else {
        bail!("usage: leaf-install-server PACKAGE FOLDER FOLDER_FOR_DOWNLOADS");
    };
    #[allow(deprecated, reason = "post-quantum key exchange is not worth minutes of building here")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let downloads = Path::new(downloads);
    let records = solve(package, downloads).await.context("no set of packages was found")?;
    let installer = Installer::new().with_package_cache(PackageCache::new(downloads.join("pkgs")));
    installer.install(prefix, records).await.context("the packages were not installed")?;
    Ok(())
}

/// The newest `package` that runs on this machine, with everything that it needs.
async fn solve(package: &str, downloads: &Path) -> Result<Vec<RepoDataRecord>> {
    let wanted = MatchSpec::from_str(package, ParseStrictness::Lenient)?;
    let config = ChannelConfig::default_with_root_dir(downloads.to_owned());
    let channel = Channel::from_str("conda-forge", &config)?;
    let platform = Subdir::current().context("conda-forge has no builds for this machine")?;
    let gateway = Gateway::builder().with_cache_dir(downloads.join("index")).finish();
    let query = gateway.query([channel], [platform, Subdir::NoArch], [wanted.clone()]);
    let available = query.recursive(true).await?.repodata;

    let machine = VirtualPackages::detect(&VirtualPackageOverrides::default(), None)?;
    let task = SolverTask {
        specs: vec![wanted],
        virtual_packages: machine.into_generic_virtual_packages().collect(),
        ..SolverTask::from_iter(&available)
    };
    Ok(Solver.solve(task)?.records)
}
