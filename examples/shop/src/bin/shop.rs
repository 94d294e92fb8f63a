//! Takes orders, beside older instances that still use the column's `BIGSERIAL` default.

use anyhow::{Context, ensure};
use axum::{Json, Router, extract::State, http::StatusCode, routing::post};
use leaf_numbers::{Numbers, Restart, Series};
use leaf_postgres::{Allocator, NewKey, Options, PostgresStore, Sequence};
use serde_json::{Value, json};
use sqlx::PgPool;

#[derive(Clone)]
struct Shop {
    database: PgPool,
    order_ids: Sequence,
    order_numbers: Numbers,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut args = std::env::args().skip(1);
    let (url, address) = args.next().zip(args.next()).context("usage: shop URL ADDRESS")?;
    let database = PgPool::connect(&url).await?;
    let allocator = Allocator::new(PostgresStore::connect(&url).await?);
    let order_ids = open_order_ids(&allocator, &database).await?;
    let series = Series::builder("order-numbers", "ORD-{date:%Y%m%d}-{n:6}");
    let series = series.restart(Restart::Day).time_zone("Asia/Shanghai").build()?;
    let order_numbers = Numbers::open_or_create(&allocator, &series).await?;
    let routes = Router::new().route("/orders", post(order));
    let socket = tokio::net::TcpListener::bind(address).await?;
    println!("http://{}/orders", socket.local_addr()?);
    Ok(axum::serve(socket, routes.with_state(Shop { database, order_ids, order_numbers })).await?)
}

async fn open_order_ids(allocator: &Allocator, database: &PgPool) -> anyhow::Result<Sequence> {
    let (cap, highest): (i64, i64) = sqlx::query_as(
        "SELECT seqmax, (SELECT coalesce(max(id), 0) FROM orders) FROM pg_sequence
         WHERE seqrelid = pg_get_serial_sequence('orders', 'id')::regclass",
    )
    .fetch_one(database)
    .await?;
    ensure!(cap < i64::MAX, "first run ALTER SEQUENCE orders_id_seq MAXVALUE n NO CYCLE");
    // The floor stops a lost counter from starting again just above the cap.
    let options = Options::default().floor(cap.max(highest) + 1);
    let new = NewKey::default().with_first_id(cap + 1);
    Ok(allocator.sequence_or_create_with("orders", new, options).await?)
}

async fn order(
    State(shop): State<Shop>,
    item: String,
) -> Result<Json<Value>, (StatusCode, String)> {
    let id = shop.order_ids.next_id().await.map_err(unavailable)?;
    let number = shop.order_numbers.next().await.map_err(unavailable)?;
    let insert = sqlx::query("INSERT INTO orders (id, number, item) VALUES ($1, $2, $3)");
    insert.bind(id).bind(&number).bind(item).execute(&shop.database).await.map_err(unavailable)?;
    // A string, because JavaScript rounds numbers above 2^53.
    Ok(Json(json!({ "id": id.to_string(), "number": number })))
}

fn unavailable(error: impl ToString) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, error.to_string())
}
