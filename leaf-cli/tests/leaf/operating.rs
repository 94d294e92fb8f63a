//! The service as a process: signals, limits, certificates, and a store that is late or full.

use std::{fs, net::TcpStream, process::Command, thread, time::Duration};

use leaf_testkit::{
    block_on,
    faults::{Link, Proxy},
    servers::{Certificates, Database, Recipe, free_port},
};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use crate::{
    complains, fresh_store, leaf, run,
    service::{Service, rest_of, wait_until},
    succeeds,
};

fn hang_up(service: &Service, expected: &str) {
    let before = service.log().matches(expected).count();
    kill_process(Pid::from_child(&service.child), Signal::HUP).unwrap();
    wait_until(expected, || service.log().matches(expected).count() > before);
}

#[test]
fn tokens_rotate_on_sighup_and_a_bad_file_changes_nothing() {
    let (url, file) = (&fresh_store(Database::Sqlite), NamedTempFile::new().unwrap());
    succeeds(url, "create orders");
    let token = |secret| {
        format!("[[token]]\nname = 'shop'\nsecret = '{secret}'\nkeys = ['*']\nmay = ['issue']\n")
    };
    fs::write(&file, token("old-secret")).unwrap();
    let service = Service::start(url, &format!("--config {}", file.path().display()));
    for (toml, logged, statuses) in [
        (token("old-secret") + &token("new-secret"), "read the settings again", [200, 200]),
        (token("new-secret") + "mya = 1", "line 6: unknown field", [200, 200]),
        (token("new-secret"), "read the settings again", [401, 200]),
    ] {
        fs::write(&file, toml).unwrap();
        hang_up(&service, logged);
        let status =
            |token| service.try_ask("POST /v1/keys/orders/segments", Some(token)).unwrap().status;
        assert_eq!(["Bearer old-secret", "Bearer new-secret"].map(status), statuses);
    }
    service.ask("GET /tinyid/id/nextId?bizType=orders&token=new-secret");
    assert!(service.log().contains(r#"token="shop""#) && !service.log().contains("-secret"));
}

#[test]
fn both_listeners_use_tls_and_take_a_new_certificate_on_sighup() {
    let (url, redis_port) = (&fresh_store(Database::Sqlite), free_port().unwrap());
    succeeds(url, "create orders");
    let [old, new] = [(); 2].map(|()| Certificates::generate().unwrap());
    let (cert, key) = (old.path("cert.pem"), old.path("key.pem"));
    let service = Service::start(
        url,
        &format!("--tls-cert {cert} --tls-key {key} --redis-listen localhost:{redis_port}"),
    );
    let works_with = |ca: &Certificates| {
        leaf_driver::install_tls_provider();
        let tls = redis::TlsCertificates {
            client_tls: None,
            root_cert: fs::read(ca.path("ca.pem")).ok(),
        };
        let client =
            redis::Client::build_with_tls(format!("rediss://localhost:{redis_port}"), tls).unwrap();
        let id = client
            .get_connection()
            .and_then(|mut it| redis::cmd("INCR").arg("orders").query::<i64>(&mut it));
        let remote =
            format!("leafs://localhost:{}?leaf_tls_ca={}", service.port, ca.path("ca.pem"));
        [id.is_ok(), run(&remote, "next orders").status.success()]
    };
    assert_eq!([works_with(&old), works_with(&new)], [[true; 2], [false; 2]]);
    complains(run(&format!("leaf://127.0.0.1:{}", service.port), "list"), 1, "leafs://");

    fs::copy(new.path("cert.pem"), cert).unwrap();
    hang_up(&service, "the old certificate stays");
    assert_eq!(works_with(&old), [true; 2]);
    fs::copy(new.path("key.pem"), key).unwrap();
    hang_up(&service, "read the certificate again");
    assert_eq!([works_with(&old), works_with(&new)], [[false; 2], [true; 2]]);
}

#[test]
fn clients_never_take_the_descriptors_that_the_store_needs() {
    for (limit, waits) in [("-n", true), ("-Sn", false)] {
        let proxy = Proxy::start(&fresh_store(Database::Postgres)).unwrap();
        succeeds(proxy.url(), "create orders");
        let mut limited = Command::new("sh");
        limited.args([
            "-c",
            &format!("ulimit {limit} 256 && exec \"$@\""),
            "sh",
            env!("CARGO_BIN_EXE_leaf"),
        ]);
        let service = Service::start_with(limited, proxy.url(), "--idle-timeout 60s");
        let mut first = service.send("");
        let crowd: Vec<_> = (0..300).map(|_| service.send("")).collect();
        let last = service.send("GET /healthz HTTP/1.1\r\n\r\n");
        last.set_read_timeout(waits.then_some(Duration::from_secs(1))).unwrap();
        assert_eq!(last.peek(&mut [0]).is_err(), waits);
        proxy.set(Link::Cut);
        wait_until("the store's connection is gone", || proxy.connections() == 0);
        proxy.set(Link::Up);
        std::io::Write::write_all(&mut first, b"GET /api/segment/get/orders HTTP/1.0\r\n\r\n")
            .unwrap();
        assert!(rest_of(first).ends_with("\r\n1"));
        drop::<Vec<TcpStream>>(crowd);
    }
}

#[test]
fn it_can_wait_for_a_store_that_is_away() {
    let proxy = Proxy::start(&fresh_store(Database::Postgres)).unwrap();
    succeeds(proxy.url(), "create orders");
    proxy.set(Link::Cut);
    assert!(!run(proxy.url(), "serve --listen localhost:0").status.success());
    complains(run(proxy.url(), "serve --listen :8080"), 2, "localhost:8080");
    thread::scope(|scope| {
        let before = proxy.accepted();
        let starting = scope
            .spawn(|| Service::start(proxy.url(), "--wait-for-store 1m --step 1e3 --warm orders"));
        wait_until("it has tried twice", || proxy.accepted() > before + 1);
        proxy.set(Link::Up);
        assert_eq!(starting.join().unwrap().id("orders"), 1);
    });
}

#[test]
fn readiness_and_the_doctor_tell_of_a_store_that_is_full() {
    let etcd = Recipe::new(Database::Etcd).args("--quota-backend-bytes 300000").start().unwrap();
    let redis = Recipe::new(Database::Redis).start().unwrap();
    let fill_etcd = || {
        block_on(async {
            let mut client =
                etcd_client::Client::connect([etcd.url().replace("etcd:", "http:")], None)
                    .await
                    .unwrap();
            client.put("filler", vec![0; 400_000], None).await.unwrap_err();
        });
    };
    let fill_redis = || crate::other_client::redis(&redis.url(), "CONFIG SET maxmemory 1");
    for (url, fill) in [(etcd.url(), &fill_etcd as &dyn Fn()), (redis.url(), &fill_redis)] {
        succeeds(&url, "create orders");
        let service = Service::start(&url, "");
        assert!(
            succeeds(&url, "doctor").contains("1 key") && service.ask("GET /readyz").status == 200
        );
        fill();
        wait_until("it is not ready", || service.ask("GET /readyz").status == 503);
        complains(run(&url, "doctor"), 1, "the store cannot write");
    }
}

#[test]
fn the_json_log_has_a_key_as_it_is() {
    let url = &fresh_store(Database::Sqlite);
    succeeds(url, "create orders");
    let service = Service::start_with(leaf(), url, "--log-json --floor 1_000");
    service.refuses("GET /api/segment/get/orders", 409, "counter_moved_back");
    assert!(service.log().contains(r#""key":"orders""#), "{}", service.log());
}
