//! The routes for orchestrators and monitoring.

use axum::{
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
};

use super::{
    call::Call,
    route::{Answer, Content, Login, Reply, Route, TEXT},
};
use crate::metrics;

const METRICS: &str = "application/openmetrics-text";

pub(super) const ROUTES: &[Route] = &[
    Route::new(&[("GET", "health")], "/healthz", "The process is alive", |_| {
        Box::pin(async { Ok("ok".into_response()) })
    })
    .login(Login::NotNeeded)
    .gives(&[Reply(200, "ok", &[Content::text(TEXT)])]),
    Route::new(
        &[("GET", "readiness")],
        "/readyz",
        "It holds IDs, or the store takes writes",
        |call| Box::pin(ready(call)),
    )
    .login(Login::NotNeeded)
    .gives(&[
        Reply(200, "ok", &[Content::text(TEXT)]),
        Reply(503, "Neither", &[Content::text(TEXT)]),
    ]),
    Route::new(&[("GET", "metrics")], "/metrics", "Figures for Prometheus", |call| {
        Box::pin(scrape(call))
    })
    .gives(&[Reply(200, "OpenMetrics text", &[Content::text(METRICS)])]),
];

async fn ready(call: Call) -> Answer {
    if call.service.can_serve().await {
        return Ok("ok".into_response());
    }
    let why = "no IDs are buffered, and the store is away or cannot write";
    Ok((StatusCode::SERVICE_UNAVAILABLE, why).into_response())
}

async fn scrape(call: Call) -> Answer {
    let caller = call.caller()?;
    let text = metrics::render(&caller.open_keys()?, caller.totals());
    Ok(([(CONTENT_TYPE, format!("{METRICS}; version=1.0.0; charset=utf-8"))], text).into_response())
}
