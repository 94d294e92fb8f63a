use crate::{Answer, Running, exchange, token};

const ANY: &str = "issue create read resume admin";
const ANY_BUT_RESUME: &str = "issue create read admin";

/// Each request with the rights that allow it. `OWNER` is `ours` or `theirs`.
pub const TABLE: &[(&str, &str)] = &[
    ("GET /api/segment/get/OWNER.k", "issue admin"),
    ("POST /api/segment/get/OWNER.k", "issue admin"),
    ("GET /api/snowflake/get/OWNER.k", "issue admin"),
    ("POST /api/snowflake/get/OWNER.k", "issue admin"),
    ("HEAD /api/segment/get/OWNER.k", "issue read admin"),
    ("POST /v1/keys/OWNER.k/ids", "issue admin"),
    ("POST /v1/keys/OWNER.k/segments", "issue admin"),
    ("POST /v1/series/OWNER.s/numbers?tenant=t", "issue admin"),
    ("GET /v1/series/OWNER.s/parse?number=7", "read admin"),
    ("POST /v1/discard", "admin"),
    ("NUMBER OWNER.s", "issue admin"),
    ("GET /v1/keys/OWNER.k", "read admin"),
    ("PUT /v1/keys/OWNER.new", "create admin"),
    ("POST /v1/keys/OWNER.k/raise?to=1e6", "admin"),
    ("POST /v1/keys/OWNER.k/discard", "admin"),
    ("POST /v1/keys/OWNER.k/resume", "resume admin"),
    (
        r#"POST /v1/store/reserve {"requests":[{"key":"OWNER.k","size":"5"}],"wait":true}"#,
        "issue admin",
    ),
    (r#"POST /v1/store/reserve {"requests":[{"key":"OWNER.k","size":"2000000000"}]}"#, "admin"),
    (r#"POST /v1/store/get {"keys":["OWNER.k"]}"#, ANY_BUT_RESUME),
    (
        r#"POST /v1/store/create {"keys":[{"key":"OWNER.newer","first_id":"1","step":1}]}"#,
        "create admin",
    ),
    (r#"POST /v1/store/update {"key":"OWNER.k","step":7}"#, "admin"),
    ("GET /tinyid/id/nextId?bizType=OWNER.k&token=TOKEN", "issue admin"),
    ("POST /tinyid/id/nextId?bizType=OWNER.k&token=TOKEN", "issue admin"),
    ("GET /tinyid/id/nextIdSimple?bizType=OWNER.k&token=TOKEN", "issue admin"),
    ("POST /tinyid/id/nextIdSimple?bizType=OWNER.k&token=TOKEN", "issue admin"),
    ("GET /tinyid/id/nextSegmentId?bizType=OWNER.k&token=TOKEN", "issue admin"),
    ("POST /tinyid/id/nextSegmentId?bizType=OWNER.k&token=TOKEN", "issue admin"),
    ("GET /tinyid/id/nextSegmentIdSimple?bizType=OWNER.k&token=TOKEN", "issue admin"),
    ("POST /tinyid/id/nextSegmentIdSimple?bizType=OWNER.k&token=TOKEN", "issue admin"),
    ("POST /segments/distributor/OWNER/k", ANY_BUT_RESUME),
    ("POST /segments/distributor/OWNER/newest", "create admin"),
    ("PATCH /segments/OWNER/k?step=5", "issue admin"),
    ("INCR OWNER.k", "issue admin"),
    ("INCRBY OWNER.k 5", "issue admin"),
    ("GET /v1/keys?limit=1", "read admin"),
    (r#"POST /v1/store/list {"limit":1}"#, "read admin"),
    ("GET /metrics", "read admin"),
    ("GET /", "read admin"),
    ("GET /cache?limit=1", "read admin"),
    ("GET /db?prefix=t", "read admin"),
    ("POST /v1/store/audit {}", ANY),
    ("POST /v1/store/history {}", ANY),
    // These take `admin` on every key, which none of the tokens for `ours.*` has.
    ("POST /v1/store/last-write {}", ""),
    ("POST /v1/store/renew-mark {}", ""),
    ("GET /openapi.json", ANY),
];

pub fn start() -> Running {
    let tokens: String = ANY.split(' ').map(|right| token(right, "ours.*", right)).collect();
    let series = ["ours", "theirs"]
        .map(|owner| format!("[[series]]\nname = '{owner}.s'\npattern = '{{n}}'\n"));
    let toml = tokens + &token("root", "*", "admin") + &series.concat();
    with_snowflakes(&toml, &["a.theirs", "ours.k", "theirs.k"])
}

fn with_snowflakes(toml: &str, keys: &[&str]) -> Running {
    let running = Running::start(toml, keys);
    let settings = leaf_server::Settings::from_toml(toml).unwrap().with_snowflake("ours.flakes");
    running.runtime.block_on(running.server.reload(settings)).unwrap();
    running
}

/// Whether the request was served, and all that came back.
fn try_as(running: &Running, token: &str, line: &str) -> (bool, String) {
    let line = line.replace("TOKEN", token);
    if !line.contains('/') {
        let reply = exchange(running.redis, format!("AUTH {token}\r\n{line}\r\n"));
        return (reply.contains("\n:") || reply.contains("\n$"), reply);
    }
    let Answer { status, head, body } =
        if line.contains("tinyid") { running.ask(&line) } else { running.ask_as(token, &line) };
    assert!([200, 201, 204, 401, 403].contains(&status), "{line}: {status} {body}");
    let has_failed = head.contains("leaf-error")
        || body.contains(r#""code":5"#)
        || body.contains(r#"[{"error""#);
    (status < 300 && !has_failed, body)
}

#[test]
fn each_right_allows_its_own_routes_and_only_on_its_own_keys() {
    for right in ANY.split(' ').chain(["stranger"]) {
        let running = start();
        assert_eq!(running.ask_as("root", "GET /api/segment/get/theirs.k").body, "1");
        let theirs = || {
            running
                .counters()
                .into_iter()
                .filter(|counter| counter.key().as_str().contains("theirs"))
                .collect::<Vec<_>>()
        };
        let before = theirs();
        for (line, allowed) in TABLE {
            let (is_served, reply) = try_as(&running, right, &line.replace("OWNER", "ours"));
            assert_eq!(is_served, allowed.contains(right), "{right}: {line}: {reply}");
            assert!(!reply.contains("theirs"), "{right}: {line}: {reply}");
            if line.contains("OWNER") {
                // The answer is the same whether or not the other's key exists.
                let (is_served, reply) = try_as(&running, right, &line.replace("OWNER", "theirs"));
                let (_, other) = try_as(&running, right, &line.replace("OWNER", "nobody"));
                assert!(
                    !is_served && reply.replace("theirs", "nobody") == other,
                    "{right}: {line}: {reply}"
                );
            }
        }
        assert_eq!(theirs(), before);
        assert_eq!(running.ask_as("root", "GET /api/segment/get/theirs.k").body, "2");
    }
}

#[test]
fn a_refused_read_does_not_ask_for_admin() {
    let (_, reply) = try_as(&start(), "admin", r#"POST /v1/store/get {"keys":["theirs.k"]}"#);
    assert!(reply.contains(r#"lacks the right \"issue\""#), "{reply}");
}

#[test]
fn a_refused_resume_names_its_right_which_the_single_token_has() {
    const RESUME: &str = "POST /v1/keys/ours.k/resume";
    let running = start();
    let refusal = running.ask_as("issue", RESUME).body;
    assert!(refusal.contains(r#"lacks the right \"resume\""#), "{refusal}");

    let settings = leaf_server::Settings::default().with_token("single").unwrap();
    running.runtime.block_on(running.server.reload(settings)).unwrap();
    assert_eq!(running.ask_as("single", RESUME).status, 204);
}

#[test]
fn with_no_token_nothing_is_created_raised_or_resumed() {
    let running = with_snowflakes("[[series]]\nname = 'ours.s'\npattern = '{n}'", &["ours.k"]);
    for (line, allowed) in TABLE {
        let expected = ["issue", "read"].iter().any(|right| allowed.contains(right));
        assert_eq!(try_as(&running, "any", &line.replace("OWNER", "ours")).0, expected, "{line}");
    }
}

#[test]
fn with_no_token_a_listener_beyond_loopback_serves_nobody() {
    let mut running = Running::start("", &["k"]);
    let socket = running.runtime.block_on(tokio::net::TcpListener::bind("0.0.0.0:0")).unwrap();
    running.http = socket.local_addr().unwrap().port();
    let server = running.server.clone();
    let listeners = leaf_server::Listeners::new(socket);
    running.runtime.spawn(async move { server.serve(listeners, std::future::pending()).await });
    assert_eq!(running.ask("GET /api/segment/get/k").status, 401);
    running.reload("[anonymous]\nkeys = ['*']\nmay = ['issue']").unwrap();
    assert_eq!(running.ask("GET /api/segment/get/k").status, 200);
}

#[test]
fn totals_are_only_for_a_token_that_reads_every_key() {
    let running = start();
    assert!(running.ask_as("root", "GET /metrics").body.contains("leaf_segment_ids"));
    assert!(!running.ask_as("read", "GET /metrics").body.contains("leaf_segment_ids"));
}

#[test]
fn a_browsers_login_opens_the_page_and_nothing_else() {
    let running = start();
    let html = "Accept: text/html\r\n";
    let refusal = running.ask_with("GET /", html);
    assert!(
        refusal.status == 401
            && refusal.head.contains("Basic realm")
            && refusal.body.contains("log in")
    );
    let as_root = format!("{html}Authorization: Basic bWU6cm9vdA==\r\n");
    assert_eq!(running.ask_with("GET /", &as_root).status, 200);
    assert_eq!(running.ask_with("GET /api/segment/get/ours.k", &as_root).status, 401);
}
