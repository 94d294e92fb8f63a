//! The routes that issue IDs and numbers.

use std::{convert::Infallible, fmt::Write};

use axum::{Json, body::Body, http::header::CONTENT_TYPE, response::IntoResponse};
use futures_util::stream;
use leaf_core::Ids;
use leaf_http::wire::Text;

use super::{
    call::Call,
    json,
    parameters::Parameter,
    route::{Answer, Content, JSON, Reply, Route, TEXT},
};
use crate::service::{MAX_COUNT, MAX_SIZE};

const IDS_PER_CHUNK: usize = 1000;

const COUNT: Parameter = Parameter::number("count", "How many", 1, MAX_COUNT).or(1);
const SIZE: Parameter = Parameter::number("size", "How many", 1, MAX_SIZE).or(1000);
const NUMBERS: Parameter = Parameter::number("count", "How many", 1, 1000).or(1);
const TENANT: Parameter = Parameter::text("tenant", "Whose counter to use");

pub(super) const ROUTES: &[Route] = &[
    Route::new(
        &[("GET", "getId"), ("POST", "postId")],
        "/api/segment/get/{key}",
        "Issue one ID, as Meituan Leaf does",
        |call| Box::pin(one_id(call)),
    )
    .gives(&[Reply(
        200,
        "The ID as bare digits",
        &[Content::of::<Text<i64>>(TEXT), Content::json::<i64>()],
    )]),
    Route::new(
        &[("HEAD", "hasKey")],
        "/api/segment/get/{key}",
        "Check that a key exists, using no ID",
        |call| Box::pin(exists(call)),
    )
    .gives(&[Reply(200, "It exists", &[])]),
    Route::new(&[("POST", "issueIds")], "/v1/keys/{key}/ids", "Issue a batch of IDs", |call| {
        Box::pin(batch(call))
    })
    .takes(&[COUNT])
    .gives(&[Reply(
        200,
        "Exactly that many rising IDs, perhaps with gaps",
        &[Content::json::<json::Ids>()],
    )]),
    Route::new(
        &[("POST", "reserveSegment")],
        "/v1/keys/{key}/segments",
        "Reserve a range for a client that counts by itself",
        |call| Box::pin(segment(call)),
    )
    .takes(&[SIZE])
    .gives(&[Reply(
        200,
        "From start, up to but not including end",
        &[Content::json::<json::Segment>()],
    )]),
    Route::new(
        &[("POST", "issueNumbers")],
        "/v1/series/{series}/numbers",
        "Issue numbers of a configured series",
        |call| Box::pin(numbers(call)),
    )
    .takes(&[NUMBERS, TENANT])
    .gives(&[Reply(200, "Exactly that many numbers", &[Content::json::<json::Numbers>()])]),
];

async fn one_id(call: Call) -> Answer {
    let id = call.caller()?.sequence(call.key()).await?.next_id().await?.to_string();
    // Spring reads a `Long` only from JSON, in which the digits are the same.
    if call.accepts("json") && !call.accepts("text/") && !call.accepts("*/*") {
        return Ok(([(CONTENT_TYPE, JSON)], id).into_response());
    }
    Ok(id.into_response())
}

async fn exists(call: Call) -> Answer {
    call.caller()?.find(call.key()).await.map(IntoResponse::into_response)
}

async fn batch(call: Call) -> Answer {
    let count = call.parameters.number(&COUNT)?;
    let ids = call.caller()?.sequence(call.key()).await?.next_ids(count).await?;
    if ids.len() <= IDS_PER_CHUNK {
        return Ok(Json(json::Ids { ids: ids.map(Text).collect() }).into_response());
    }
    // Streamed, so that a slow reader holds a few ranges and not megabytes of digits.
    let body = Body::from_stream(stream::iter(json_chunks(ids).map(Ok::<_, Infallible>)));
    Ok(([(CONTENT_TYPE, JSON)], body).into_response())
}

async fn segment(call: Call) -> Answer {
    let ids = call.caller()?.reserve(call.key(), call.parameters.number(&SIZE)?).await?;
    Ok(Json(json::Segment { start: Text(ids.start), end: Text(ids.end) }).into_response())
}

async fn numbers(call: Call) -> Answer {
    let tenant = call.parameters.text(&TENANT);
    let count = call.parameters.number(&NUMBERS)?;
    let numbers = call.caller()?.numbers(call.in_path("series"), tenant, count).await?;
    Ok(Json(json::Numbers { numbers }).into_response())
}

/// The text of a [`json::Ids`], in pieces.
fn json_chunks(mut ids: Ids) -> impl Iterator<Item = String> {
    let mut before = "{\"ids\":[";
    std::iter::from_fn(move || {
        let mut chunk = String::new();
        for id in ids.by_ref().take(IDS_PER_CHUNK) {
            let _ = write!(chunk, "{}\"{id}\"", std::mem::replace(&mut before, ","));
        }
        if chunk.is_empty() {
            return None;
        }
        if ids.len() == 0 {
            chunk.push_str("]}");
        }
        Some(chunk)
    })
}
