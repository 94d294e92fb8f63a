//! Throwaway servers, seen from outside: this file runs itself as the program that owns one.

use std::{
    env,
    io::{BufRead, BufReader},
    net::TcpStream,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

use leaf_core::backend::StoreUrl;
use leaf_testkit::{
    block_on, eventually,
    servers::{Database, shared_url},
};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::signal::unix::{SignalKind, signal};

/// In a copy of the test, starts a server, prints its URL and ends as told.
fn act_as_owner() {
    let Ok(ending) = env::var("OWNER_ENDS_BY") else { return };
    println!("\n{}", shared_url(Database::Redis));
    std::io::stdin().read_line(&mut String::new()).unwrap();
    assert_ne!(ending, "panic");
    std::process::exit(0);
}

fn owner(test: &str, ending: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([test, "--exact", "--nocapture"]).env("OWNER_ENDS_BY", ending);
    command.env_remove("LEAF_TEST_REDIS_URL").env_remove("LEAF_TEST_SERVERS").process_group(0);
    command
}

fn port_of(owner: &mut Child) -> u16 {
    let lines = BufReader::new(owner.stdout.as_mut().unwrap()).lines();
    let url = lines.map(Result::unwrap).find(|line| line.starts_with("redis://")).unwrap();
    StoreUrl::parse(&url).unwrap().hosts(0)[0].1
}

#[test]
fn nothing_is_left_however_the_program_ends() {
    act_as_owner();
    // A script's background job ignores Ctrl-C, as do its children, unless it handles the signal.
    let _ctrl_c = block_on(async { signal(SignalKind::interrupt()) }).unwrap();
    for (ending, signal) in [
        ("exit", None),
        ("panic", None),
        ("ctrl-c", Some(Signal::INT)),
        ("kill", Some(Signal::KILL)),
    ] {
        let temp = tempfile::tempdir().unwrap();
        let mut command = owner("nothing_is_left_however_the_program_ends", ending);
        command.env("TMPDIR", temp.path()).stderr(Stdio::null());
        let mut owner = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let port = port_of(&mut owner);
        let listening = || TcpStream::connect(("127.0.0.1", port)).is_ok();
        assert!(listening());
        // The owner ends by itself when its input closes, so that stays open for a signal.
        let input = owner.stdin.take();
        match signal {
            Some(signal) => kill_process_group(Pid::from_child(&owner), signal).unwrap(),
            None => drop(input),
        }
        assert_eq!(owner.wait().unwrap().success(), ending == "exit");
        let gone =
            async || (!listening() && temp.path().read_dir().unwrap().count() == 0).then_some(());
        block_on(eventually("the server and its data are gone", gone));
    }
}

#[test]
fn a_given_url_comes_first() {
    act_as_owner();
    let mut command = owner("a_given_url_comes_first", "exit");
    let output = command.env("LEAF_TEST_REDIS_URL", "redis://127.0.0.1:1/3").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("redis://127.0.0.1:1/3"));
}

#[test]
fn a_missing_server_fails_and_lists_the_ways() {
    act_as_owner();
    let empty = tempfile::tempdir().unwrap();
    let mut command = owner("a_missing_server_fails_and_lists_the_ways", "exit");
    let output =
        command.env("PATH", empty.path()).env("LEAF_TEST_CACHE", empty.path()).output().unwrap();
    assert!(!output.status.success());
    let message = String::from_utf8_lossy(&output.stderr);
    for way in ["LEAF_TEST_REDIS_URL", "Docker", "redis-server on PATH", "micromamba"] {
        assert!(message.contains(way), "{message}");
    }
}
