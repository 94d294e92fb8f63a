//! The benchmark, with this store beside the others.

use std::{env, io, process::ExitCode};

use leaf_bench::Contender;
use leaf_folder::FolderStore;

#[tokio::main]
async fn main() -> io::Result<ExitCode> {
    let folder = tempfile::tempdir()?;
    let ours = Contender::new("folder", FolderStore::new(folder.path()));
    Ok(leaf_bench::command(env::args_os(), vec![ours]).await)
}
