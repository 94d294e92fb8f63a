//! The routes for operators' tools.

use axum::{
    Json,
    extract::{Query, State, rejection::QueryRejection},
    http::StatusCode,
};
use leaf_any::{
    Stats,
    backend::{Page, PageRequest},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    app::{App, Shared},
    ids::KeyInPath,
    problem::{Problem, number},
};
use crate::store::CounterJson;

const MAX_LIMIT: u64 = 1000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Paging {
    cursor: Option<String>,
    limit: Option<String>,
}

impl Paging {
    pub fn request(&self) -> Result<PageRequest, Problem> {
        let limit = number("limit", self.limit.as_deref().unwrap_or("100"), MAX_LIMIT)?;
        let request = PageRequest::default().with_limit(limit as usize).with_unreadable();
        Ok(if let Some(cursor) = &self.cursor { request.with_cursor(cursor) } else { request })
    }
}

pub async fn read_page(app: &App, request: PageRequest) -> leaf_any::Result<Page> {
    app.for_operator(|allocator| async move { allocator.store().list(&request).await }).await
}

pub async fn list(
    State(app): Shared,
    paging: Result<Query<Paging>, QueryRejection>,
) -> Result<(StatusCode, Json<Value>), Problem> {
    let page = read_page(&app, paging?.request()?).await?;
    let keys = page.counters().iter().map(|counter| {
        let mut entry = json!(CounterJson::from(counter));
        let sequence = app.allocator.opened(counter.key());
        entry["stats"] = sequence.map_or(Value::Null, |sequence| stats_json(&sequence.stats()));
        entry
    });
    let mut body = json!({ "keys": Vec::from_iter(keys), "cursor": page.cursor() });
    if page.unreadable().is_empty() {
        return Ok((StatusCode::OK, Json(body)));
    }
    // Still a failure, so that no client takes the page for whole.
    let reasons = Vec::from_iter(page.unreadable().iter().map(|(_, why)| why.as_str()));
    let named =
        page.unreadable().iter().map(|(key, why)| json!({ "key": key.as_str(), "message": why }));
    body["unreadable"] = named.collect();
    body["error"] = json!({ "code": "store_error", "message": reasons.join("; ") });
    Ok((StatusCode::INTERNAL_SERVER_ERROR, Json(body)))
}

/// Restarts a key whose counter moved back, once that has been raised.
pub async fn resume(State(app): Shared, key: KeyInPath) -> Result<StatusCode, Problem> {
    let sequence = app.sequence(&key?).await?;
    app.for_operator(|_| async move { sequence.resume().await }).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn stats_json(stats: &Stats) -> Value {
    json!({
        "issued": stats.issued(),
        "buffered": stats.buffered(),
        "headroom_seconds": stats.headroom().map(|headroom| headroom.as_secs_f64()),
        "step": stats.step(),
        "highest_reserved": stats.highest_reserved().to_string(),
        "room": stats.room().to_string(),
        "reservations": stats.reservations(),
        "failures": stats.failures(),
        "waits": stats.waits(),
        "stopped": stats.is_stopped(),
        "last_error": stats.last_error().map(ToString::to_string),
    })
}
