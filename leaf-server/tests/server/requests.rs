use leaf_core::{
    Error, MemoryStore, NewKey, Result,
    backend::{BatchResult, Request, Reservation, SegmentStore},
};
use leaf_server::Server;
use serde_json::json;

use crate::{Running, token};

#[test]
fn a_parameter_in_the_body_is_honoured_or_refused() {
    let running = Running::start("", &["k"]);
    let size_of = |rest: &str| {
        let answer = running.ask(&format!("POST /v1/keys/k/segments{rest}"));
        let bound = |name: &str| answer.json()[name].as_str().map(|id| id.parse::<i64>().unwrap());
        bound("end").zip(bound("start")).map(|(end, start)| end - start).ok_or(answer.status)
    };
    for rest in [
        r#" {"size":5000}"#,
        r#" {"size":"5000"}"#,
        r#" {"size":5e3}"#,
        " size=5000",
        "?size=5_000 {}",
        "/?size=5e3 size=5e3",
    ] {
        assert_eq!(size_of(rest), Ok(5000), "{rest}");
    }
    assert_eq!([size_of(" {}"), size_of(" null")], [Ok(1000); 2]);
    for rest in [
        r#" {"count":5}"#,
        r#" {"size":"#,
        " 5000",
        " [5000]",
        r#" {"size":5.5}"#,
        "?size=1 size=2",
        r#" {"size":5000,"size":1}"#,
        "?size=5,000",
    ] {
        assert_eq!(size_of(rest), Err(400), "{rest}");
    }
    assert_eq!(
        running.ask("POST /v1/keys/k/ids count=5").json()["ids"].as_array().unwrap().len(),
        5
    );
}

#[test]
fn a_request_has_64_parameters_at_most() {
    const REFUSAL: &str = "64 parameters at most";
    let running = Running::start(&token("T", "*", "issue"), &["k"]);
    let from_a_stranger = running.ask(&format!("GET /tinyid/id/nextId?{}", "a&".repeat(8000)));
    assert!(from_a_stranger.body.contains(REFUSAL), "{from_a_stranger:?}");

    let ask = |in_query: usize, body: &str| {
        let query = "count=1&".repeat(in_query);
        running.ask_as("T", &format!("POST /v1/keys/k/ids?{query} {body}"))
    };
    assert_eq!(ask(64, "").status, 200);
    for answer in [ask(65, ""), ask(64, "count=1"), ask(64, r#"{"count":1}"#)] {
        assert!(answer.status == 400 && answer.body.contains(REFUSAL), "{answer:?}");
    }
}

#[test]
fn leafs_route_takes_a_trailing_slash_and_a_client_that_wants_json() {
    let running = Running::start("", &["k"]);
    assert_eq!(running.ask("GET /api/segment/get/k/").body, "1");
    for (accept, media_type) in [
        ("application/json, application/*+json", "application/json"),
        ("text/plain, application/json, */*", "text/plain"),
    ] {
        let answer = running.ask_with("GET /api/segment/get/k", &format!("Accept: {accept}\r\n"));
        assert!(answer.head.contains(media_type) && answer.json().is_i64(), "{answer:?}");
    }
}

#[test]
fn one_key_is_created_read_raised_and_discarded() {
    let running =
        Running::start(&(token("root", "*", "admin") + "[[key]]\nname = 'k'\nceiling = 1e6"), &[]);
    for (line, status, text) in [
        ("GET /v1/keys/k", 404, "unknown_key"),
        ("PUT /v1/keys/k?start=2e6", 400, "1 to 1000000"),
        (
            r#"PUT /v1/keys/k {"start":"50","step":10,"description":"订单"}"#,
            201,
            r#""next_id":"50""#,
        ),
        ("PUT /v1/keys/k", 200, "订单"),
        ("PUT /v1/keys/k?start=51", 409, "raise it"),
        ("GET /api/segment/get/k", 200, "50"),
        ("POST /v1/keys/k/raise", 400, "is missing"),
        ("POST /v1/keys/k/raise?to=2e6", 400, "ceiling"),
        ("POST /v1/keys/k/raise?to=9000", 200, r#""next_id":"9000""#),
        ("POST /v1/keys/k/resume?to=9999", 400, "unknown parameter"),
        ("POST /v1/keys/k/resume", 204, ""),
        ("POST /v1/keys/k/discard", 204, ""),
        ("POST /v1/keys/other/discard", 404, "unknown_key"),
        ("GET /api/segment/get/k", 200, "90"),
    ] {
        let answer = running.ask_as("root", line);
        assert!(answer.status == status && answer.body.contains(text), "{line}: {answer:?}");
    }
}

#[test]
fn a_prefix_is_listed_in_pages() {
    let running = Running::start("", &["a", "pay:1", "pay:2", "pay:3", "z"]);
    let first = running.ask("GET /v1/keys?prefix=pay:&limit=2").json();
    assert_eq!([&first["keys"][0]["key"], &first["cursor"]], ["pay:1", "pay:2"]);
    let last = running.ask("GET /v1/keys?prefix=pay:&limit=2&cursor=pay:2").json();
    assert_eq!(
        [&last["keys"][0]["key"], &last["keys"][1], &last["cursor"]],
        [&json!("pay:3"), &json!(null), &json!(null)]
    );
}

struct Faulty(MemoryStore);

impl Faulty {
    async fn one(&self, _: &Request) -> Result<Reservation> {
        Err(Error::invalid("a trigger raised an exception"))
    }

    async fn many(&self, _: &[Request]) -> BatchResult<Reservation> {
        Err(Error::invalid("a trigger raised an exception"))
    }
}

leaf_core::forward_segment_store!([] Faulty, |self| self.0, reserve: one, reserve_many: many);

#[tokio::test(flavor = "multi_thread")]
async fn mounted_routes_work_and_blame_the_store_for_its_own_fault() {
    let store = Faulty(MemoryStore::new());
    store.create(&"k".parse().unwrap(), &NewKey::default()).await.unwrap();
    let router = Server::builder(store).build().await.unwrap().router();
    let app = axum::Router::new().nest("/{key}/ids", router).fallback(async || "the application's");
    let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = socket.local_addr().unwrap().port();
    tokio::spawn(axum::serve(socket, app).into_future());
    for (path, expected) in
        [("/x/ids/api/segment/get/k", "HTTP/1.1 500"), ("/other", "HTTP/1.1 200")]
    {
        let mut stream = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
        std::io::Write::write_all(
            &mut stream,
            format!("GET {path} HTTP/1.1\r\nConnection: close\r\n\r\n").as_bytes(),
        )
        .unwrap();
        assert!(crate::rest_of(stream).starts_with(expected), "{path}");
    }
    let remote = leaf_http::HttpStore::connect(format!(
        "leaf://127.0.0.1:{port}/x/ids/?leaf_allow_unsafe=true"
    ));
    let error =
        remote.await.unwrap().reserve(&Request::new("k".parse().unwrap(), 1)).await.unwrap_err();
    assert!(
        error.kind() == leaf_core::ErrorKind::InvalidInput && error.to_string().contains("trigger")
    );
}

#[test]
fn the_stores_routes_refuse_what_they_would_not_heed() {
    let running = Running::start("", &["k"]);
    for rest in [
        r#"list {"limit":10001}"#,
        r#"audit {"key":"k"}"#,
        r#"reserve {"requests":[{"key":"k","size":"1","max":"5"}]}"#,
    ] {
        assert_eq!(running.ask(&format!("POST /v1/store/{rest}")).status, 400, "{rest}");
    }
}
