//! Both programs, on a real PostgreSQL.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
    thread,
};

use leaf_postgres::PostgresStore;
use leaf_testkit::{
    fresh_name, new_counter,
    servers::{Database, shared_url},
    with_options,
};
use sqlx::{AssertSqlSafe, Executor, PgPool};

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The service and its route, or why it would not start.
fn start_shop(url: &str) -> Result<(Running, String), String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_shop"));
    command.args([url, "127.0.0.1:0"]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut shop = Running(command.spawn().unwrap());
    match BufReader::new(shop.0.stdout.take().unwrap()).lines().next() {
        Some(route) => Ok((shop, route.unwrap())),
        None => Err(std::io::read_to_string(shop.0.stderr.take().unwrap()).unwrap()),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn shop_takes_over_from_bigserial_while_old_instances_run() {
    let server = shared_url(Database::Postgres);
    let name = fresh_name();
    let admin = PgPool::connect(&server).await.unwrap();
    admin.execute(AssertSqlSafe(format!("CREATE DATABASE {name}"))).await.unwrap();
    let url = &with_options(&server, &format!("dbname={name}"));
    let database = PgPool::connect(url).await.unwrap();
    let run = async |sql: &'static str| database.execute(sql).await.map(drop);
    let old_order = "INSERT INTO orders (item) VALUES ('old')";
    run("CREATE TABLE orders (id BIGSERIAL PRIMARY KEY, number text UNIQUE, item text)")
        .await
        .unwrap();
    run(old_order).await.unwrap();
    assert!(start_shop(url).err().unwrap().contains("MAXVALUE"));

    run("ALTER SEQUENCE orders_id_seq MAXVALUE 101 NO CYCLE").await.unwrap();
    let shops = [start_shop(url).unwrap(), start_shop(url).unwrap()];
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    for (_, route) in shops.iter().cycle().take(100) {
        run(old_order).await.unwrap();
        agent.post(route).send("new").unwrap();
    }
    assert!(run(old_order).await.unwrap_err().to_string().contains("maximum value"));
    let by_era = "SELECT item, count(*), bool_or(id > 101), bool_or(id <= 101) FROM orders \
                  GROUP BY item ORDER BY item";
    let found: Vec<(String, i64, bool, bool)> =
        sqlx::query_as(by_era).fetch_all(&database).await.unwrap();
    assert_eq!(found, [("new".into(), 100, true, false), ("old".into(), 101, false, true)]);

    let numbered =
        sqlx::query_scalar(r"SELECT count(*) FROM orders WHERE number ~ '^ORD-\d{8}-\d{6}$'");
    assert_eq!(numbered.fetch_one(&database).await.ok(), Some(100_i64));

    run("DROP TABLE leaf_alloc").await.unwrap();
    assert!(start_shop(url).err().unwrap().contains("below the floor"));
}

#[tokio::test(flavor = "multi_thread")]
async fn importer_numbers_every_line_and_leaves_no_gap() {
    let url = shared_url(Database::Postgres);
    let key = new_counter(&PostgresStore::connect(&url).await.unwrap(), 500, 1000).await;
    for first_id in [500, 25_500] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_import"));
        command.args([&url, key.as_str()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut importer = command.spawn().unwrap();
        let mut input = importer.stdin.take().unwrap();
        thread::spawn(move || {
            for row in 0..25_000 {
                writeln!(input, "row {row}").unwrap();
            }
        });
        let expected = (0..25_000).map(|row| format!("{}\trow {row}\n", first_id + row));
        assert!(
            importer.wait_with_output().unwrap().stdout == expected.collect::<String>().as_bytes()
        );
    }
}
