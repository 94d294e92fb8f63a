//! The routes that issue IDs and numbers.

use std::{convert::Infallible, fmt::Write};

use axum::{Json, body::Body, http::header::CONTENT_TYPE, response::IntoResponse};
use leaf_core::Ids;
use serde_json::json;

use super::{
    call::Call,
    parameters::Parameter,
    route::{Answer, JSON, Reply, Route, TEXT},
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
        |it| Box::pin(one(it)),
    )
    .gives(&[Reply(200, "The ID as bare digits", &[(TEXT, "Id"), (JSON, "Number")])]),
    Route::new(
        &[("HEAD", "hasKey")],
        "/api/segment/get/{key}",
        "Check that a key exists, using no ID",
        |it| Box::pin(none(it)),
    )
    .gives(&[Reply(200, "It exists", &[])]),
    Route::new(&[("POST", "issueIds")], "/v1/keys/{key}/ids", "Issue a batch of IDs", |it| {
        Box::pin(batch(it))
    })
    .takes(&[COUNT])
    .gives(&[Reply(200, "Exactly that many rising IDs, perhaps with gaps", &[(JSON, "Ids")])]),
    Route::new(
        &[("POST", "reserveSegment")],
        "/v1/keys/{key}/segments",
        "Reserve a range for a client that counts by itself",
        |it| Box::pin(segment(it)),
    )
    .takes(&[SIZE])
    .gives(&[Reply(200, "From start, up to but not including end", &[(JSON, "Segment")])]),
    Route::new(
        &[("POST", "issueNumbers")],
        "/v1/series/{series}/numbers",
        "Issue numbers of a configured series",
        |it| Box::pin(numbers(it)),
    )
    .takes(&[NUMBERS, TENANT])
    .gives(&[Reply(200, "Exactly that many numbers", &[(JSON, "Numbers")])]),
];

async fn one(call: Call) -> Answer {
    let id = call.caller()?.sequence(call.key()).await?.next_id().await?.to_string();
    // Spring reads a `Long` only from JSON, in which the digits are the same.
    if call.accepts("json") && !call.accepts("text/") && !call.accepts("*/*") {
        return Ok(([(CONTENT_TYPE, JSON)], id).into_response());
    }
    Ok(id.into_response())
}

async fn none(call: Call) -> Answer {
    call.caller()?.find(call.key()).await.map(IntoResponse::into_response)
}

async fn batch(call: Call) -> Answer {
    let count = call.parameters.number(&COUNT)?;
    let ids = call.caller()?.sequence(call.key()).await?.next_ids(count).await?;
    // Streamed if long, so that a slow reader holds a few ranges and not megabytes of digits.
    let body = if ids.len() <= IDS_PER_CHUNK {
        Body::from(json_chunks(ids).collect::<String>())
    } else {
        Body::from_stream(futures_util::stream::iter(json_chunks(ids).map(Ok::<_, Infallible>)))
    };
    Ok(([(CONTENT_TYPE, JSON)], body).into_response())
}

async fn segment(call: Call) -> Answer {
    let ids = call.caller()?.reserve(call.key(), call.parameters.number(&SIZE)?).await?;
    Ok(Json(json!({ "start": ids.start.to_string(), "end": ids.end.to_string() })).into_response())
}

async fn numbers(call: Call) -> Answer {
    let (tenant, count) = (call.parameters.text(&TENANT), call.parameters.number(&NUMBERS)?);
    let numbers = call.caller()?.numbers(call.in_path("series"), tenant, count).await?;
    Ok(Json(json!({ "numbers": numbers })).into_response())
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
