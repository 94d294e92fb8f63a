use leaf_core::ErrorKind::InvalidInput;
use leaf_server::Settings;
use leaf_testkit::assert_fails;
use serde_json::json;

use crate::{Running, token};

#[test]
fn a_mistake_names_its_line_and_never_a_secret() {
    const TOKEN: &str = "\u{feff}# tokens\r\n[[token]]\r\nname = 'a'\r\nkeys = ['a*']\r\n";
    for (rest, cause) in [
        ("secret = 'hunter2'\nmay = ['issue']\nmya = 1", "line 7: unknown field `mya`"),
        ("secret = hunter2\nmay = ['issue']", "line 5"),
        ("secret = 'hunter2\nmay = ['issue']", "line 5"),
        ("secret = 20252026\nmay = ['issue']", "line 2: put the token's secret in quotes"),
        ("secret = 'hunter2 '\nmay = ['raise']", "line 6: unknown variant `raise`"),
        ("secret_sha256 = 'hunter2'\nmay = ['issue']", "line 2: secret_sha256 is 64"),
        ("secret = '${TOKEN}'\nmay = ['issue']", "nothing is expanded"),
        ("secret_file = 'hunter2'\nmay = ['issue']", "No such file"),
        ("may = ['issue']", "line 2: a token has either"),
        ("secret = 'hunter2'\nmay = []", "cannot be empty"),
    ] {
        let message = Settings::from_toml(&format!("{TOKEN}{rest}")).unwrap_err().to_string();
        assert!(
            message.contains(cause) && !message.contains("hunter2") && !message.contains("2025"),
            "{message}"
        );
    }
    for (toml, cause) in [
        ("[token]", "as in [[token]]"),
        ("[[key]]\nname = 'a, b'", "quotes of its own"),
        ("[[key]]\nname = 'a'\nheadroom = 60", "10m"),
        ("[[tokens]]", "line 1: unknown field `tokens`"),
        ("[[key]]\nname = 'a*b'", "line 2: in \"a*b\", * can only"),
        ("[[key]]\nname = 'a'\nceiling = 1.5", "line 3: expected a whole number"),
        ("[[key]]\nname = 'a'\nceiling = 5\nfloor = 6", "line 1: the floor, 6"),
        ("[[key]]\nname = 'a'\npolicy = 'fixed'", "needs a step"),
        ("[[key]]\nname = 'a'\npolicy = 'on_demand'\nstep = 1", "`on-demand`"),
        ("[[key]]\nname = 'a'\n[[key]]\nname = 'a'", "line 3: an earlier"),
        ("\n[[series]]\nname = 'a'\npattern = '{n}'\nrestart = 'day'", "line 2: the pattern"),
        (
            &(token("a", "*", "read") + &token("a", "*", "read")),
            "line 6: the token \"a\" has the same secret",
        ),
    ] {
        assert_fails(Settings::from_toml(toml), InvalidInput, cause);
    }
    assert!(!format!("{:?}", Settings::default().with_token("hunter2")).contains("hunter2"));
}

#[test]
fn a_token_can_be_given_by_its_digest() {
    let digest = "BA7816BF8F01CFEA414140DE5DAE2223b00361a396177a9cb410ff61f20015ad";
    let toml =
        format!("[[token]]\nname = 'a'\nsecret_sha256 = '{digest}'\nkeys = ['k']\nmay = ['issue']");
    let running = Running::start(&toml, &["k"]);
    assert_eq!(
        ["abc", digest].map(|token| running.ask_as(token, "GET /api/segment/get/k").status),
        [200, 401]
    );
    assert_fails(running.reload(""), InvalidInput, "no token");
    assert_eq!(running.ask("GET /api/segment/get/k").status, 401);
}

#[test]
fn a_keys_options_hold_on_every_way_to_it_and_can_change() {
    let rules = |ceiling: i64| {
        format!(
            "[[key]]\nname = 'a.*'\nceiling = {ceiling}\n[[key]]\nname = 'a.low'\nfloor = '5_000'"
        )
    };
    let running = Running::start(&rules(5), &["a.k", "a.other", "a.low", "b"]);
    let remote = |key: &str| {
        let line =
            format!(r#"POST /v1/store/reserve {{"requests":[{{"key":"{key}","size":"9"}}]}}"#);
        running.ask(&line).json()["results"][0].clone()
    };
    assert_eq!(remote("a.k"), json!({ "ok": { "left": "5" } }));
    assert_eq!(remote("a.low")["error"]["ids_at_risk"], json!(["1", "5000"]));
    assert!(running.ask("PATCH /segments/a/other?step=9").body.contains("only 5 IDs left"));
    assert_eq!(remote("a.other"), json!({ "ok": { "left": "5" } }));
    assert_eq!(running.ask("POST /v1/keys/a.k/ids?count=5").status, 200);
    assert_eq!(
        ["a.k", "a.low", "b"].map(|key| running.ask(&format!("GET /api/segment/get/{key}")).status),
        [410, 409, 200]
    );

    running.reload(&rules(50)).unwrap();
    assert_eq!(
        ["a.k", "b"].map(|key| running.ask(&format!("GET /api/segment/get/{key}")).body),
        ["6", "2"]
    );
}

#[test]
fn a_series_is_served_and_its_keys_are_its_own() {
    let series = |pattern: &str| format!("[[series]]\nname = 's'\npattern = '{pattern}'\n");
    let running = Running::start(&series("T-{n:4}"), &[]);
    assert_eq!(
        running.ask("POST /v1/series/s/numbers?count=2").json(),
        json!({ "numbers": ["T-0001", "T-0002"] })
    );
    assert_eq!(running.ask("POST /v1/series/s/numbers tenant=acme").json()["numbers"][0], "T-0001");
    assert_eq!(running.ask("POST /v1/series/s/numbers?tenant=").status, 400);
    assert_eq!(running.ask("POST /v1/series/x/numbers").status, 404);
    assert_eq!(running.ask("POST /v1/keys/s/segments").status, 400);
    assert_eq!(running.ask("GET /api/segment/get/s").status, 400);
    assert_fails(running.reload(&series("T-{n:5}")), InvalidInput, "was created with");
    running.reload(&series("T-{n:4}")).unwrap();
    assert_eq!(running.ask("POST /v1/series/s/numbers").json()["numbers"][0], "T-0003");
}

#[test]
fn a_series_that_restarts_leaves_the_plain_key_of_its_name_alone() {
    let running = Running::start(
        "[[series]]\nname = 'orders'\npattern = '{date:%Y}{n}'\nrestart = 'year'",
        &["orders"],
    );
    assert_eq!(running.ask("POST /v1/series/orders/numbers").status, 200);
    assert_eq!(running.ask("GET /api/segment/get/orders").body, "1");
}

#[test]
fn a_token_can_be_in_a_file_beside_the_settings() {
    let folder = tempfile::tempdir().unwrap();
    let running = Running::start("", &["k"]);
    std::fs::write(folder.path().join("secret"), "abc\r\n").unwrap();
    std::fs::write(
        folder.path().join("leaf.toml"),
        token("secret", "k", "issue").replace("secret =", "secret_file ="),
    )
    .unwrap();
    let settings = Settings::from_file(folder.path().join("leaf.toml")).unwrap();
    running.runtime.block_on(running.server.reload(settings)).unwrap();
    assert_eq!(
        ["abc", "secret"].map(|token| running.ask_as(token, "GET /api/segment/get/k").status),
        [200, 401]
    );
}
