//! Other people's clients, with no glue.

use std::process::Command;

use leaf_testkit::servers::{Database, free_port};

use crate::{fresh_store, leaf, service::Service, succeeds, text};

fn start(words: &str) -> Service {
    let (url, mut command) = (fresh_store(Database::Sqlite), leaf());
    for key in ["orders", "pay:eu"] {
        succeeds(&url, &format!("create {key}"));
    }
    command.env("LEAF_TOKEN", "s3cret");
    Service::start_with(command, &url, words)
}

fn output(program: &str, args: &[&str]) -> String {
    let output = Command::new(program).args(args).output();
    let output = output.unwrap_or_else(|why| panic!("install {program}, as .ci/run does: {why}"));
    assert!(output.status.success(), "{}", text(&output.stderr));
    text(&output.stdout)
}

#[test]
#[ignore = "needs redis-cli and redis-py"]
fn redis_cli_and_redis_py_get_ids() {
    let port = free_port().unwrap().to_string();
    let _service = start(&format!("--redis-listen 127.0.0.1:{port}"));
    for (protocol, id) in [("-2", "1\n"), ("-3", "2\n")] {
        assert_eq!(
            output("redis-cli", &["-p", &port, "-a", "s3cret", protocol, "incr", "orders"]),
            id
        );
    }
    let script = format!(
        "import redis; ids = redis.Redis('127.0.0.1', {port}, password='s3cret', client_name='shop'); \
         print(ids.incr('orders'), ids.incrby('orders', 10))"
    );
    assert_eq!(output("/usr/bin/python3", &["-c", &script]), "3 13\n");
}

#[test]
#[ignore = "needs Chromium"]
fn a_browser_logs_in_and_searches() {
    let service = start("");
    let page = |login: &str, query: &str| {
        let (profile, url) = (
            tempfile::tempdir().unwrap(),
            format!("http://{login}127.0.0.1:{}/{query}", service.port),
        );
        let profile = format!("--user-data-dir={}", profile.path().display());
        let alone = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
        output(
            "chromium",
            &[
                "--headless",
                "--no-sandbox",
                "--no-proxy-server",
                alone,
                &profile,
                "--dump-dom",
                &url,
            ],
        )
    };
    let (all, found) = (page("me:s3cret@", ""), page("me:s3cret@", "?prefix=pay"));
    assert!(all.contains("<bdi>orders") && all.contains(r#"name="prefix""#), "{all}");
    assert!(found.contains("<bdi>pay:eu") && !found.contains("orders"), "{found}");
    assert!(!page("me:wrong@", "").contains("orders"));
}
