use std::{
    io::{BufRead, BufReader},
    process::Stdio,
    thread,
};

use leaf_testkit::{
    assert_no_repeats,
    servers::{Database, Recipe},
    with_options,
};
use serde_json::{Value, json};

use crate::{complains, fresh_store, leaf, run, succeeds, text};

crate::on_every_backend!(every_command_works);

fn every_command_works(database: Database) {
    let url = &fresh_store(database);
    assert_eq!(succeeds(url, "list --json"), "[]\n");
    complains(run(url, "next orders"), 1, "no key \"orders\"");
    assert_eq!(succeeds(url, "next orders --create -n 3"), "1\n2\n3\n");
    assert_eq!(succeeds(url, "next orders --create"), "4\n");

    succeeds(url, "create big --start 9007199254740993 --step 5 --description Tickets");
    assert_eq!(succeeds(url, "next big"), "9007199254740993\n");
    assert!(succeeds(url, "create big --start 7").contains("unchanged"));
    complains(run(url, "create orders --start 100"), 1, "leaf raise \"orders\" --to 100");

    assert_eq!(succeeds(url, "raise orders --to 100"), "orders: the next ID is 100\n");
    assert_eq!(succeeds(url, "raise orders --to 50"), "orders: the next ID is 100\n");
    complains(run(url, "raise --all --by 9223372036854775807"), 1, "2 of 2 key(s) not raised");
    complains(run(url, "raise --all --by 400 --ceiling 9999"), 1, "\"big\" would pass its ceiling");
    succeeds(url, "raise big --by 400");
    succeeds(url, "raise --all --by 600");
    succeeds(url, "set-step orders 20");
    complains(run(url, "set-step nobody 20"), 1, "no key");
    assert_eq!(
        serde_json::from_str::<Value>(&succeeds(url, "list --json")).unwrap(),
        json!([
            { "key": "big", "next_id": "9007199254741994", "step": 5, "description": "Tickets" },
            { "key": "orders", "next_id": "1100", "step": 20, "description": null },
        ])
    );
    assert!(succeeds(url, "list").contains("big     9007199254741994     5  Tickets\n"));

    complains(run(url, "next orders -n 3 --ceiling 1101"), 1, "only 2 IDs left");
    assert_eq!(succeeds(url, "next orders -n 2 --ceiling 1101"), "1100\n1101\n");
    complains(run(url, "next orders --ceiling 1101"), 1, "no IDs left");
    let verdict = if database == Database::Etcd { "" } else { "safe " };
    assert!(succeeds(url, "doctor").contains(&format!("2 key(s)\n{verdict}")));
    let checkup = run(url, "doctor --ceiling 1200");
    assert!(text(&checkup.stdout).contains("\"orders\" has 99 IDs left under 1200"));
    complains(checkup, 1, "near a ceiling");
}

#[test]
fn eight_processes_share_a_new_sqlite_file() {
    let folder = tempfile::tempdir().unwrap();
    let url = &format!("sqlite://{}/ids.db", folder.path().display());
    let runs =
        || (0..10).map(|_| succeeds(url, "next orders --create -n 1000")).collect::<String>();
    let printed: String = thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(runs)).map(|thread| thread.join().unwrap()).concat()
    });
    assert_eq!(assert_no_repeats(printed.lines().map(|id| id.parse().unwrap())), 80_000);
    assert_eq!(succeeds(url, "next orders"), "80001\n");
}

#[test]
fn default_store_is_named_and_only_a_new_key_makes_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().canonicalize().unwrap().join("leaf.db");
    let run = |words: &str| leaf().args(words.split(' ')).current_dir(&folder).output().unwrap();
    for words in ["list", "doctor", "next orders", "raise orders --to 5", "set-step orders 5"] {
        assert!(text(&run(words).stderr).contains(file.to_str().unwrap()));
        assert!(!file.exists(), "{words}");
    }
    assert_eq!(text(&run("next orders --create -n 2").stdout), "1\n2\n");
    assert!(file.exists() && !file.with_extension("db-wal").exists());
}

#[test]
fn store_flag_beats_the_variable() {
    let (first, second) = (fresh_store(Database::Sqlite), fresh_store(Database::Sqlite));
    succeeds(&first, "create orders --start 10");
    succeeds(&second, "create orders --start 20");
    let next = |more: &[&str]| {
        let mut command = leaf();
        command.env("LEAF_STORE", &first).args(["next", "orders"]).args(more);
        text(&command.output().unwrap().stdout)
    };
    assert_eq!([next(&[]), next(&["--store", &second])], ["10\n", "20\n"]);
}

#[test]
fn closed_pipe_is_no_failure() {
    let mut command = leaf();
    command.args(["--store", &fresh_store(Database::Sqlite)]);
    command.args(["next", "orders", "--create", "-n", "1000000000"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next();
    let output = child.wait_with_output().unwrap();
    assert_eq!(first.unwrap().unwrap(), "1");
    assert_eq!((output.status.code(), text(&output.stderr)), (Some(0), String::new()));
}

#[test]
fn doctor_describes_a_store_that_other_commands_refuse() {
    let server = Recipe::new(Database::Redis).args("--appendonly no").start().unwrap();
    let url = &server.url();
    complains(run(url, "next orders --create"), 1, "leaf_allow_unsafe=true");
    let checkup = run(url, "doctor");
    assert!(text(&checkup.stdout).contains("unsafe   AOF is off"));
    complains(checkup, 1, "unsafe");
    let accepted = run(&with_options(url, "leaf_allow_unsafe=true"), "next orders --create");
    assert_eq!(text(&accepted.stdout), "1\n");
    assert!(text(&accepted.stderr).contains("AOF is off"));
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(succeeds("", &format!("completions {shell}")).contains("set-step"));
    }
}
