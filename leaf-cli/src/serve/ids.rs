//! The routes that issue IDs.

use std::{convert::Infallible, fmt::Write};

use axum::{
    Json,
    body::Body,
    extract::{
        Path, Query, State,
        rejection::{PathRejection, QueryRejection},
    },
    http::header::CONTENT_TYPE,
    response::IntoResponse,
};
use leaf_any::{Error, Ids, Key};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    app::Shared,
    problem::{Problem, number},
};

const MAX_COUNT: u64 = 100_000;
const MAX_SIZE: u64 = 10_000_000;
const IDS_PER_CHUNK: usize = 1000;

pub type KeyInPath = Result<Path<String>, PathRejection>;

// A misspelt parameter must not quietly give the default.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Count {
    count: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Size {
    size: Option<String>,
}

pub async fn one(State(app): Shared, key: KeyInPath) -> Result<String, Problem> {
    Ok(app.sequence(&key?).await?.next_id().await?.to_string())
}

/// HEAD says whether the key exists, and reserves nothing.
pub async fn none(State(app): Shared, key: KeyInPath) -> Result<(), Problem> {
    let key = Key::new(&*key?)?;
    if !app.allocator.exists(&key).await? {
        return Err(Error::unknown_key(&key).into());
    }
    Ok(())
}

pub async fn batch(
    State(app): Shared,
    key: KeyInPath,
    query: Result<Query<Count>, QueryRejection>,
) -> Result<impl IntoResponse, Problem> {
    let count = number("count", query?.count.as_deref().unwrap_or("1"), MAX_COUNT)?;
    let ids = app.sequence(&key?).await?.next_ids(count).await?;
    // Streamed if long, so that a slow reader holds a few ranges and not megabytes of digits.
    let body = if ids.len() <= IDS_PER_CHUNK {
        Body::from(json_chunks(ids).collect::<String>())
    } else {
        Body::from_stream(futures_util::stream::iter(json_chunks(ids).map(Ok::<_, Infallible>)))
    };
    Ok(([(CONTENT_TYPE, "application/json")], body))
}

pub async fn segment(
    State(app): Shared,
    key: KeyInPath,
    query: Result<Query<Size>, QueryRejection>,
) -> Result<Json<Value>, Problem> {
    let size = number("size", query?.size.as_deref().unwrap_or("1000"), MAX_SIZE)?;
    let range = app.allocator.reserve(&*key?, size).await?;
    app.metrics.segment_ids.inc_by(size);
    Ok(Json(json!({ "start": range.start.to_string(), "end": range.end.to_string() })))
}

fn json_chunks(mut ids: Ids) -> impl Iterator<Item = String> {
    let mut before = "{\"ids\":[";
    std::iter::from_fn(move || {
        let mut chunk = String::new();
        for id in ids.by_ref().take(IDS_PER_CHUNK) {
            let _ = write!(chunk, "{}\"{id}\"", std::mem::replace(&mut before, ","));
        }
        (!chunk.is_empty()).then(|| chunk + if ids.len() == 0 { "]}" } else { "" })
    })
}
