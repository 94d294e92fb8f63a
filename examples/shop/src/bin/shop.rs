//! Takes orders, beside older instances that still use the column's `BIGSERIAL` default.

use anyhow::{Context, ensure};
use axum::{Json, Router, extract::State, http::StatusCode, routing::post};
use leaf_postgres::{Allocator, NewKey, PostgresStore, Sequence};
use serde_json::{Value, json};
use sqlx::PgPool;

#[derive(Clone)]
struct Shop {
    database: PgPool,
    order_ids: Sequence,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut args = std::env::args().skip(1);
    let (url, address) = args.next().zip(args.next()).context("usage: shop URL ADDRESS")?;
    let database = PgPool::connect(&url).await?;
    let order_ids = open_order_ids(&url, &database).await?;
    let routes = Router::new().route("/orders", post(order));
    let socket = tokio::net::TcpListener::bind(address).await?;
    println!("http://{}/orders", socket.local_addr()?);
    Ok(axum::serve(socket, routes.with_state(Shop { database, order_ids })).await?)
}

async fn open_order_ids(url: &str, database: &PgPool) -> anyhow::Result<Sequence> {
    let (cap, highest): (i64, i64) = sqlx::query_as(
        "SELECT seqmax, (SELECT coalesce(max(id), 0) FROM orders) FROM pg_sequence
         WHERE seqrelid = pg_get_serial_sequence('orders', 'id')::regclass",
    )
    .fetch_one(database)
    .await?;
    ensure!(cap < i64::MAX, "first run ALTER SEQUENCE orders_id_seq MAXVALUE n NO CYCLE");
    // The floor stops a lost counter from starting again just above the cap.
    let allocator = Allocator::builder(PostgresStore::connect(url).await?);
    let allocator = allocator.floor(cap.max(highest) + 1).build()?;
    Ok(allocator.sequence_or_create("orders", NewKey::default().with_first_id(cap + 1)).await?)
}

async fn order(
    State(shop): State<Shop>,
    item: String,
) -> Result<Json<Value>, (StatusCode, String)> {
    let id = shop.order_ids.next_id().await.map_err(unavailable)?;
    let insert = sqlx::query("INSERT INTO orders (id, item) VALUES ($1, $2)").bind(id).bind(item);
    insert.execute(&shop.database).await.map_err(unavailable)?;
    // A string, because JavaScript rounds numbers above 2^53.
    Ok(Json(json!({ "id": id.to_string() })))
}

fn unavailable(error: impl ToString) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, error.to_string())
}
