//! The routes of `leaf-http`, which pass through to the store.

use axum::{Json, response::IntoResponse};
use leaf_core::{
    Error, Key,
    backend::{BatchResult, PageRequest},
};
use leaf_http::wire::{self, MAX_KEYS, Outcome, Text};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    call::Call,
    route::{Answer, Content, Cost, Reply, Route},
};
use crate::{budget::Share, problem::Problem};

/// What a key of a batch holds while it waits for the store.
const BYTES_PER_KEY: usize = 2048;
const EACH: &str = "A result for each key, in order";

pub(super) const ROUTES: &[Route] = &[
    Route::new(
        &[("POST", "storeReserve")],
        "/v1/store/reserve",
        "Reserve ranges of many keys",
        |call| Box::pin(reserve(call)),
    )
    .takes_json::<wire::Reserve>()
    .gives(&[Reply(200, EACH, &[Content::json::<wire::Results<wire::Reservation>>()])]),
    Route::new(&[("POST", "storeGet")], "/v1/store/get", "Read many counters", |call| {
        Box::pin(get(call))
    })
    .takes_json::<wire::Get>()
    .gives(&[Reply(200, EACH, &[Content::json::<wire::Results<Option<wire::Counter>>>()])]),
    Route::new(&[("POST", "storeCreate")], "/v1/store/create", "Create many keys", |call| {
        Box::pin(create(call))
    })
    .takes_json::<wire::Create>()
    .gives(&[Reply(200, EACH, &[Content::json::<wire::Results<bool>>()])]),
    Route::new(
        &[("POST", "storeUpdate")],
        "/v1/store/update",
        "Raise a counter, or change its step",
        |call| Box::pin(update(call)),
    )
    .takes_json::<wire::Update>()
    .gives(&[Reply(200, "The counter", &[Content::json::<wire::Counter>()])]),
    Route::new(&[("POST", "storeList")], "/v1/store/list", "Read a page of counters", |call| {
        Box::pin(list(call))
    })
    .costs(Cost::Listing)
    .takes_json::<wire::List>()
    .gives(&[Reply(
        200,
        "A page; cursor is null on the last",
        &[Content::json::<wire::Page>()],
    )]),
    Route::new(
        &[("POST", "storeAudit")],
        "/v1/store/audit",
        "Audit the store's durability",
        |call| Box::pin(audit(call)),
    )
    .takes_json::<wire::Nothing>()
    .gives(&[Reply(200, "The findings", &[Content::json::<wire::Audit>()])]),
    Route::new(
        &[("POST", "storeHistory")],
        "/v1/store/history",
        "Ask whether the store was set back",
        |call| Box::pin(history(call)),
    )
    .takes_json::<wire::Nothing>()
    .gives(&[Reply(200, "Its history", &[Content::json::<wire::History>()])]),
    Route::new(
        &[("POST", "storeLastWrite")],
        "/v1/store/last-write",
        "Ask when a counter was last written, for a recovery",
        |call| Box::pin(last_write(call)),
    )
    .takes_json::<wire::Nothing>()
    .gives(&[Reply(200, "How long ago", &[Content::json::<wire::LastWrite>()])]),
    Route::new(
        &[("POST", "storeRenewMark")],
        "/v1/store/renew-mark",
        "Renew the mark of history, as the last step of a recovery",
        |call| Box::pin(renew(call)),
    )
    .takes_json::<wire::Nothing>()
    .gives(&[Reply(200, "The store runs again", &[Content::json::<wire::Nothing>()])]),
];

async fn reserve(call: Call) -> Answer {
    let wire::Reserve { requests, wait } = body(&call)?;
    let (requests, _share) = batch(&call, requests)?;
    results(call.caller()?.reserve_many(requests, wait).await, wire::Reservation::from)
}

async fn get(call: Call) -> Answer {
    let (keys, _share) = batch::<_, Text<Key>>(&call, body::<wire::Get>(&call)?.keys)?;
    let found = call.caller()?.get_many(keys.into_iter().map(|key| key.0).collect()).await;
    results(found, |found| found.map(wire::Counter::from))
}

async fn create(call: Call) -> Answer {
    let (keys, _share) = batch(&call, body::<wire::Create>(&call)?.keys)?;
    results(call.caller()?.create_many(keys).await, bool::from)
}

async fn update(call: Call) -> Answer {
    let (key, change) = body::<wire::Update>(&call)?.into();
    let counter = call.caller()?.update(key, change).await?;
    Ok(Json(wire::Counter::from(counter)).into_response())
}

async fn list(call: Call) -> Answer {
    let wire::List { cursor, limit } = body(&call)?;
    if PageRequest::default().with_limit(limit).limit() != limit {
        return Err(Problem::bad_input(format_args!("the limit is from 1 to 10000, not {limit}")));
    }
    let page = call.caller()?.list("", cursor.as_deref(), limit).await?;
    let counters = page.counters().iter().cloned().map(Into::into).collect();
    let unreadable = page.unreadable().iter().map(Into::into).collect();
    Ok(Json(wire::Page { counters, unreadable, cursor: page.cursor().map(str::to_owned) })
        .into_response())
}

async fn audit(call: Call) -> Answer {
    let wire::Nothing {} = body(&call)?;
    Ok(Json(wire::Audit::from(call.caller()?.audit().await?)).into_response())
}

async fn history(call: Call) -> Answer {
    let wire::Nothing {} = body(&call)?;
    Ok(Json(wire::History::from(call.caller()?.history().await?)).into_response())
}

async fn last_write(call: Call) -> Answer {
    let wire::Nothing {} = body(&call)?;
    Ok(Json(wire::LastWrite::from(call.caller()?.time_since_last_write().await?)).into_response())
}

async fn renew(call: Call) -> Answer {
    let nothing: wire::Nothing = body(&call)?;
    call.caller()?.renew_mark().await?;
    Ok(Json(nothing).into_response())
}

fn body<T: DeserializeOwned>(call: &Call) -> Result<T, Problem> {
    serde_json::from_slice(&call.body)
        .map_err(|why| Problem::bad_input(format_args!("in the body: {why}")))
}

fn batch<W: Into<T>, T>(call: &Call, items: Vec<W>) -> Result<(Vec<T>, Share), Problem> {
    if items.len() > MAX_KEYS {
        return Err(Problem::bad_input(format_args!("a batch has {MAX_KEYS} keys at most")));
    }
    let share = call.service.budget.for_a_request(items.len() * BYTES_PER_KEY)?;
    Ok((items.into_iter().map(Into::into).collect(), share))
}

fn results<T, W: Serialize>(batch: BatchResult<T>, to_wire: impl Fn(T) -> W) -> Answer {
    let batch = batch?;
    // The whole call fails if the store is to blame for every key, so that the client tries
    // another host.
    let blames_the_store =
        |result: &leaf_core::Result<T>| result.as_ref().is_err_and(Error::blames_the_store);
    if let Some(Err(error)) = batch.first()
        && batch.iter().all(blames_the_store)
    {
        return Err(error.clone().into());
    }
    let outcome = |result: leaf_core::Result<T>| match result {
        Ok(value) => Outcome::Ok(to_wire(value)),
        Err(error) => Outcome::Error(error.into()),
    };
    Ok(Json(wire::Results { results: batch.into_iter().map(outcome).collect() }).into_response())
}

#[cfg(test)]
mod tests {
    use leaf_core::ErrorKind;

    use super::*;

    #[test]
    fn a_call_fails_whole_only_if_the_store_is_to_blame_for_every_key() {
        let key = Key::new("k").unwrap();
        let away = Error::new(ErrorKind::Unavailable, "the store is away");
        let denied = Error::new(ErrorKind::Denied, "the password is wrong");
        let fails_whole = |batch| results(Ok(batch), |is_new: bool| is_new).is_err();
        assert!(fails_whole(vec![Err(away.clone()), Err(denied.clone())]));
        assert!(!fails_whole(vec![Err(away), Ok(true)]));
        assert!(!fails_whole(vec![Err(denied.with_key(&key))]));
        assert!(!fails_whole(vec![Err(Error::busy(&key))]));
        assert!(!fails_whole(Vec::new()));
    }
}
