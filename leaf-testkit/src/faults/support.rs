//! What the fault tests have in common.

use std::process::Command;

use leaf_core::backend::{Backend, StoreBuilder};

use crate::servers::Process;

pub(super) fn report(fault: &str, faults: u32, ids: u64) {
    println!("fault report: {fault}: {faults} injected, {ids} IDs checked");
}

pub(super) async fn connect<S: Backend>(url: &str) -> S {
    StoreBuilder::new(url).connect().await.expect("connect")
}

/// Kills the server, runs a script in its folder, and starts it again.
fn while_stopped(server: &mut Process, script: &str) {
    server.kill_and_wait().unwrap();
    let status = Command::new("sh").args(["-c", script]).current_dir(server.folder()).status();
    assert!(status.unwrap().success());
    server.restart().unwrap();
}

pub(super) fn back_up(server: &mut Process) {
    while_stopped(server, "cp -a data backup");
}

pub(super) fn restore(server: &mut Process) {
    while_stopped(server, "rm -r data && cp -a backup data");
}
