//! Both programs, on real servers.

use std::process::Command;

use leaf_testkit::{
    assert_no_repeats, fresh_name,
    servers::{Database, shared_url},
};

fn output(program: &str, database: Database) -> String {
    let output = Command::new(program).args([shared_url(database), fresh_name()]).output().unwrap();
    assert!(output.status.success(), "{database}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn rayon_gets_ten_million_ids_with_no_tokio_in_the_manifest() {
    assert!(!include_str!("../Cargo.toml").lines().any(|line| line.starts_with("tokio")));
    let printed = output(env!("CARGO_BIN_EXE_parallel"), Database::Postgres);
    assert_eq!(printed, "10000000 different IDs\n");
}

#[test]
fn four_processes_from_two_forks_share_no_id() {
    use Database::*;
    for database in [Sqlite, MySql, Postgres, Mongo, Redis, Etcd] {
        let printed = output(env!("CARGO_BIN_EXE_prefork"), database);
        let ids = printed.split_whitespace().map(|id| id.parse().unwrap());
        assert_eq!(assert_no_repeats(ids), 2 * (10 + 2 * 10 + 4 * 2000), "{database}");
    }
}
