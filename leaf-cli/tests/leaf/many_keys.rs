//! The service and the commands with thousands of keys, on a PostgreSQL that is 20 ms away.
//!
//! Under `--release` the service keeps its default timeouts. Otherwise they are long, since an
//! unoptimised build beside other tests says nothing of speed.

use std::{io::Write, net::TcpStream, thread, time::Duration};

use leaf_any::{Key, NewKey};
use leaf_testkit::{
    assert_no_repeats, block_on,
    faults::{Link, Proxy},
    servers::Database,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{
    complains, fresh_store, run,
    service::{Service, rest_of, wait_until},
    succeeds, text,
};

const TIMEOUTS: &str = if cfg!(debug_assertions) { "--timeout 50s --idle-timeout 50s" } else { "" };

/// A busy machine can time a call out, which is logged. Thousands of keys must not each be.
const FEW_LINES: usize = 10;

/// Each key has IDs of its own, so an answer shows which key it came from.
fn first_id(number: usize) -> i64 {
    number as i64 * 1_000_000 + 1
}

fn distant_store(keys: usize) -> Proxy {
    let limit = getrlimit(Resource::Nofile);
    assert!(
        limit.maximum.is_none_or(|most| most >= 16_384),
        "this test needs `ulimit -Hn` of 16384 or more"
    );
    // The service inherits it.
    setrlimit(
        Resource::Nofile,
        Rlimit { current: Some(limit.current.unwrap_or(0).max(16_384)), ..limit },
    )
    .unwrap();
    let url = fresh_store(Database::Postgres);
    let new = |number| {
        (
            Key::new(format!("key{number}")).unwrap(),
            NewKey::default().with_first_id(first_id(number)),
        )
    };
    let keys: Vec<_> = (0..keys).map(new).collect();
    block_on(async { leaf_any::connect(&url).await?.create_many(&keys).await }).unwrap();
    let proxy = Proxy::start(&url).unwrap();
    proxy.set_delay(Duration::from_millis(20));
    proxy
}

/// Connects every client, and only then has them all ask.
fn ask_at_once(service: &Service, names: impl Iterator<Item = String>) -> Vec<TcpStream> {
    let clients: Vec<_> = names.map(|name| (service.send(""), name)).collect();
    let ask = |(mut client, name): (TcpStream, String)| {
        let request = format!("GET /api/segment/get/{name} HTTP/1.1\r\nConnection: close\r\n\r\n");
        client.write_all(request.as_bytes()).unwrap();
        client
    };
    clients.into_iter().map(ask).collect()
}

fn names(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|number| format!("key{number}"))
}

fn id_in(client: TcpStream) -> i64 {
    let answer = rest_of(client);
    answer.rsplit('\n').next().unwrap().parse().unwrap_or_else(|_| panic!("{answer}"))
}

#[test]
fn nine_thousand_clients_each_ask_for_a_cold_key_at_once() {
    let proxy = distant_store(9000);
    let service = Service::start(proxy.url(), TIMEOUTS);
    let started = std::time::Instant::now();
    let ids: Vec<_> = ask_at_once(&service, names(9000)).into_iter().map(id_in).collect();
    println!("answered in {:?}, on {} connections", started.elapsed(), proxy.accepted());
    assert_eq!(ids, (0..9000).map(first_id).collect::<Vec<_>>());
    assert_eq!(assert_no_repeats(ids), 9000);
    assert!(proxy.accepted() <= 8 && service.events().len() < FEW_LINES, "{:?}", service.events());
}

#[test]
fn clients_of_one_misspelt_key_crowd_out_nobody() {
    let proxy = distant_store(60);
    let service = Service::start(proxy.url(), TIMEOUTS);
    let mut clients =
        ask_at_once(&service, vec!["odrers".to_owned(); 400].into_iter().chain(names(60)));
    assert!(clients.split_off(400).into_iter().map(id_in).eq((0..60).map(first_id)));
    assert!(clients.into_iter().all(|client| rest_of(client).starts_with("HTTP/1.1 404")));
}

#[test]
fn busy_keys_outlast_an_outage_on_few_connections_and_log_lines() {
    let proxy = distant_store(3000);
    let service =
        Service::start(proxy.url(), "--policy on-demand --step 1 --timeout 50s --idle-timeout 50s");
    assert_eq!(assert_no_repeats(ask_at_once(&service, names(3000)).into_iter().map(id_in)), 3000);
    proxy.set(Link::Cut);
    let clients = ask_at_once(&service, names(3000));
    thread::sleep(Duration::from_secs(8));
    proxy.set(Link::Up);
    assert!(clients.into_iter().map(id_in).eq((0..3000).map(|number| first_id(number) + 1)));
    assert!(proxy.accepted() < 80 && proxy.connections() <= 8, "{} attempts", proxy.accepted());
    wait_until("the return is logged", || service.log().contains("answers again"));
    assert!(service.events().len() < FEW_LINES, "{:?}", service.events());
}

#[test]
fn idle_keys_are_closed_unless_they_were_warmed() {
    let proxy = distant_store(2);
    let service = Service::start(proxy.url(), "--close-idle-after 200ms --warm key1");
    assert_eq!(service.id("key0"), 1);
    wait_until("it is closed", || !service.ask("GET /metrics").body.contains("key0"));
    assert_eq!([service.id("key0"), service.id("key1")], [1001, first_id(1)]);
}

#[test]
fn an_idle_key_with_a_ceiling_is_closed_and_keeps_it() {
    let (url, settings) = (fresh_store(Database::Sqlite), tempfile::NamedTempFile::new().unwrap());
    succeeds(&url, "create seats");
    std::fs::write(&settings, "[[key]]\nname = 'seats'\nceiling = 1000").unwrap();
    let flags = format!("--close-idle-after 200ms --config {}", settings.path().display());
    let service = Service::start(&url, &flags);
    assert_eq!(service.id("seats"), 1);
    wait_until("it is closed", || !service.ask("GET /metrics").body.contains("seats"));
    service.refuses("GET /api/segment/get/seats", 410, "exhausted");
}

#[test]
fn whole_store_commands_take_few_round_trips() {
    let proxy = distant_store(5000);
    assert_eq!(succeeds(proxy.url(), "raise --all --by 7").lines().count(), 5000);
    assert!(succeeds(proxy.url(), "list").contains(&(first_id(4999) + 7).to_string()));
    assert!(succeeds(proxy.url(), "doctor").contains("5000 key(s)"));
    // Logging in and auditing take five, and the connections that a raise opens do so side by side.
    // Each of the three commands also asks whether the store requires a witness.
    let calls = proxy.round_trips() - 5 * proxy.accepted() - 3;
    assert!(
        calls < 45 && proxy.accepted() <= 9,
        "{calls} calls on {} connections",
        proxy.accepted()
    );
}

#[test]
fn every_key_that_is_not_raised_is_named() {
    let url = fresh_store(Database::Sqlite);
    for words in ["create a --start 95", "create b", "create c --start 96"] {
        succeeds(&url, words);
    }
    let output = run(&url, "raise --all --by 10 --ceiling 100");
    let log = text(&output.stderr);
    assert!(log.contains("\"a\"") && log.contains("\"c\"") && log.contains("2 of 3"), "{log}");
    complains(run(&url, "serve --close-idle-after 0s"), 2, "--close-idle-after");
    complains(run(&url, "serve --max-age 0s"), 2, "the maximum age");
}
