//! Which handler answers which route.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::{get, post},
};
use prometheus_client::encoding::text::encode;

use super::{
    app::{App, Shared},
    ids, keys, page,
    problem::Problem,
};

const METRICS_FORMAT: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn router(app: Arc<App>) -> Router {
    let openapi = ([(CONTENT_TYPE, "application/json")], include_str!("../../openapi.json"));
    Router::new()
        .route("/api/segment/get/{key}", get(ids::one).post(ids::one).head(ids::none))
        .route("/v1/keys/{key}/ids", post(ids::batch))
        .route("/v1/keys/{key}/segments", post(ids::segment))
        .route("/v1/keys/{key}/resume", post(keys::resume))
        .route("/v1/keys", get(keys::list))
        .route("/healthz", get(async || "ok"))
        .route("/readyz", get(ready))
        .route("/metrics", get(scrape))
        .route("/openapi.json", get(openapi))
        .route("/", get(page::status))
        .route("/cache", get(page::status))
        .route("/db", get(page::status))
        .fallback(async || Problem::no_route())
        .method_not_allowed_fallback(async || Problem::wrong_method())
        .with_state(app)
}

async fn ready(State(app): Shared) -> (StatusCode, &'static str) {
    if app.can_serve().await {
        (StatusCode::OK, "ok")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "no IDs are buffered, and the store is away")
    }
}

async fn scrape(State(app): Shared) -> Result<impl IntoResponse, StatusCode> {
    let mut text = String::new();
    let registry = app.metrics.registry(&app.allocator.stats());
    encode(&mut text, &registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, METRICS_FORMAT)], text))
}
