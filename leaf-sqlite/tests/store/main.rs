//! The store on real files.

mod audits;
mod layouts;
mod probe;
mod traps;

use leaf_sqlite::{Key, SqliteStore};
use leaf_testkit::{
    Edit,
    faults::scenarios,
    servers::{Database, Server, shared_url},
};
use sqlx::{AssertSqlSafe, Connection, Executor, SqliteConnection};

async fn connect() -> SqliteStore {
    SqliteStore::connect(shared_url(Database::Sqlite)).await.unwrap()
}

/// A URL whose file does not exist yet.
fn fresh() -> (String, Server) {
    let folder = Server::start(Database::Sqlite).unwrap();
    (format!("{}-{}", folder.url(), leaf_testkit::fresh_name()), folder)
}

async fn client(url: &str) -> SqliteConnection {
    SqliteConnection::connect(&format!("{url}?mode=rwc")).await.unwrap()
}

async fn run(url: &str, sql: impl Into<String>) {
    let sql = format!("PRAGMA busy_timeout = 60000; {}", sql.into());
    client(url).await.execute(AssertSqlSafe(sql)).await.unwrap();
}

async fn tamper(key: Key, edit: Edit) {
    let action = match edit {
        Edit::Delete => "DELETE FROM leaf_alloc".to_owned(),
        Edit::SetNextId(id) => format!("UPDATE leaf_alloc SET max_id = {id}"),
        Edit::SetStep(step) => format!("UPDATE leaf_alloc SET step = {step}"),
    };
    run(&shared_url(Database::Sqlite), format!("{action} WHERE biz_tag = '{key}'")).await;
}

leaf_testkit::conformance_tests!(connect, tamper);

#[test]
fn writers_are_killed() {
    scenarios::clients_are_killed::<SqliteStore, _>(
        concat!(module_path!(), "::writers_are_killed"),
        fresh,
    );
}

#[tokio::test]
async fn format_1_continues() {
    let (url, _folder) = fresh();
    run(&url, include_str!("format_1.sql")).await;
    leaf_testkit::assert_continues_fixture(SqliteStore::connect(url).await.unwrap()).await;
}
