//! Passwords that change under load, with the old connections killed.

use std::{fs, sync::Arc};

use leaf_any::{Allocator, NewKey, Policy};
use leaf_testkit::{
    Ledger, block_on, eventually,
    faults::{Link, Proxy},
    servers::{Database, Process, Recipe},
    with_options,
};
use mongodb::bson::doc;
use tempfile::NamedTempFile;

use crate::{
    complains,
    other_client::{redis, sql},
    run,
    service::Service,
};

/// The last needs escaping in a URL.
const PASSWORDS: [&str; 3] = ["first-secret", "second-secret", "th/rd@s%cret?"];

fn login_url(database: Database, server: &Process) -> String {
    let url = server.url();
    let place = url.rsplit_once('@').or(url.split_once("://")).unwrap().1;
    format!(
        "{}://app@{place}",
        if database == Database::Mongo { "mongodb" } else { database.name() }
    )
}

fn set_password(database: Database, server: &Process, password: &str, is_first: bool) {
    let (url, verb) = (server.url(), if is_first { "CREATE" } else { "ALTER" });
    match database {
        Database::Postgres => sql(&url, format!("{verb} USER app SUPERUSER PASSWORD '{password}'")),
        Database::MySql => sql(
            &url,
            format!("{verb} USER app IDENTIFIED BY '{password}'; GRANT ALL ON leaf.* TO app"),
        ),
        Database::Redis => {
            redis(&url, &format!("ACL SETUSER app on resetpass >{password} ~* +@all"))
        }
        Database::Mongo => block_on(async {
            let client = mongodb::Client::with_uri_str(url).await.unwrap();
            let verb = if is_first { "createUser" } else { "updateUser" };
            let command = doc! { verb: "app", "pwd": password, "roles": ["readWrite"] };
            client.default_database().unwrap().run_command(command).await.unwrap();
        }),
        _ => block_on(async {
            let root = etcd_client::ConnectOptions::new().with_user("root", "root-secret");
            let address = [url.replace("etcd:", "http:")];
            let connect = etcd_client::Client::connect(address, (!is_first).then_some(root));
            let mut admin = connect.await.unwrap();
            if !is_first {
                admin.user_change_password("app", password).await.unwrap();
                return;
            }
            for (user, password) in [("root", "root-secret"), ("app", password)] {
                admin.user_add(user, password, None).await.unwrap();
                admin.user_grant_role(user, "root").await.unwrap();
            }
            admin.auth_enable().await.unwrap();
        }),
    }
}

fn rotates(database: Database) {
    let fast_hash = if database == Database::Etcd { "--bcrypt-cost 4" } else { "" };
    let server = Recipe::new(database).args(fast_hash).start().unwrap();
    let (proxy, file) =
        (Proxy::start(&login_url(database, &server)).unwrap(), NamedTempFile::new().unwrap());
    let url = with_options(proxy.url(), &format!("leaf_password_file={}", file.path().display()));
    // An unoptimised build takes seconds to hash MongoDB's password on a busy machine.
    let url = with_options(&url, "leaf_timeout_ms=30000");
    set_password(database, &server, PASSWORDS[0], true);
    fs::write(&file, "wrong-secret").unwrap();
    let line = complains(run(&url, "list"), 1, "the password that the file");
    assert!(!line.contains("wrong-secret"), "{line}");
    fs::write(&file, format!("\u{feff}{}\r\n", PASSWORDS[0])).unwrap();

    let (runtime, ledger) = (tokio::runtime::Runtime::new().unwrap(), Arc::new(Ledger::default()));
    let sequence = runtime.block_on(async {
        let allocator = Allocator::builder(leaf_any::connect(&url).await.unwrap());
        let allocator = allocator
            .policy(Policy::on_demand(5))
            .timeout(std::time::Duration::from_secs(60))
            .build()
            .unwrap();
        allocator.sequence_or_create("orders", NewKey::default()).await.unwrap()
    });
    let service = Service::start(&url, "--policy on-demand --step 5 --timeout 60s");
    let load = runtime.spawn({
        let ledger = Arc::clone(&ledger);
        async move {
            loop {
                let id = sequence.next_id().await.unwrap();
                ledger.record(id..id + 1).unwrap();
            }
        }
    });
    for password in &PASSWORDS[1..] {
        // No login falls between the two changes, as none would with overlapping passwords.
        let accepted = proxy.accepted();
        proxy.set(Link::Cut);
        set_password(database, &server, password, false);
        fs::write(&file, password).unwrap();
        proxy.set(Link::Up);
        let before = ledger.count();
        for id in (0..20).map(|_| service.id("orders")) {
            ledger.record(id..id + 1).unwrap();
        }
        block_on(eventually("the load goes on", async || {
            assert!(!load.is_finished(), "a call failed");
            (ledger.count() > before + 200).then_some(())
        }));
        assert!(proxy.accepted() >= accepted + 2, "the old connections lived on");
    }
    load.abort();
    assert!(runtime.block_on(load).unwrap_err().is_cancelled());
    assert!(PASSWORDS.iter().all(|password| !service.log().contains(password)));
}

#[test]
fn postgres() {
    rotates(Database::Postgres);
}

#[test]
fn mysql() {
    rotates(Database::MySql);
}

#[test]
fn mongo() {
    rotates(Database::Mongo);
}

#[test]
fn redis_server() {
    rotates(Database::Redis);
}

#[test]
fn etcd() {
    rotates(Database::Etcd);
}
