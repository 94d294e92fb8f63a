//! Reserves from many different keys at once, in a table that takes batches.

use leaf_core::{
    Error, Key, Result,
    backend::{BatchResult, Counter, Request, Reservation},
};

use crate::{
    Advance, Dialect, Fault, Row, SqlStore,
    rows::{Catalog, Rows, by_key},
    store::condition_of,
};

pub(crate) async fn reserve<D: Dialect>(
    store: &SqlStore<D>,
    requests: &[Request],
) -> BatchResult<Reservation> {
    let rows = &*store.rows;
    let guard = store.guard_unless(requests.iter().all(Request::ignores_history));
    let is_intact = condition_of(guard).await?;
    let advances: Vec<Advance> =
        requests.iter().filter_map(|request| rows.advance_for(request)).collect();
    let changed = advance(rows, &advances, is_intact.as_deref()).await?;
    let changed = by_key(&changed, key_of_changed);
    let grant =
        |request: &Request| rows.granted(request, changed.get(request.key().as_str())?).transpose();
    let granted: Vec<Option<Result<Reservation>>> = requests.iter().map(grant).collect();

    // Only a read can tell why a row was passed over. If it fails, the ranges are still good.
    let passed_over = requests.iter().zip(&granted).filter(|(_, granted)| granted.is_none());
    let passed_over: Vec<Key> = passed_over.map(|(request, _)| request.key().clone()).collect();
    let found = if passed_over.is_empty() {
        Ok(Vec::new())
    } else {
        store.read(&passed_over, Catalog::AskIfNarrow, guard).await
    };
    let mut found = found.unwrap_or_else(|error| vec![Err(error); passed_over.len()]).into_iter();
    let answer = |(request, granted): (&Request, Option<Result<Reservation>>)| {
        granted.unwrap_or_else(|| explain(request, found.next().unwrap_or(Ok(None))?))
    };
    let answers: Vec<Result<Reservation>> = requests.iter().zip(granted).map(answer).collect();
    if changed.is_empty() && answers.iter().any(|answer| answer.as_ref().is_err_and(Error::is_busy))
    {
        // A new trigger makes a batch pass over every row.
        rows.learn_again().await?;
    }
    Ok(answers)
}

/// The rows that were advanced.
async fn advance<D: Dialect>(
    rows: &Rows<D>,
    advances: &[Advance<'_>],
    is_intact: Option<&str>,
) -> Result<Vec<Row>> {
    let Some(first) = advances.first() else { return Ok(Vec::new()) };
    match D::advance_many(&rows.pool, &rows.table, advances, is_intact).await {
        Ok(changed) => Ok(changed),
        Err(failure) if matches!(failure.fault, Fault::MissingTable | Fault::UnknownSetting) => {
            Ok(Vec::new())
        }
        // The column was narrowed, and the read of this key needs to know by how much.
        Err(failure) if failure.fault == Fault::OutOfRange && advances.len() == 1 => {
            rows.learn_again().await?;
            Ok(Vec::new())
        }
        // `in_parts` halves the batch until the first key is the one at fault.
        Err(failure) => Err(failure.about(first.key).error),
    }
}

fn key_of_changed(row: &Row) -> Option<&str> {
    let [_counter, _step, key] = row.cells();
    key.text()
}

fn explain(request: &Request, counter: Option<Counter>) -> Result<Reservation> {
    let answer = request.try_against(&counter.ok_or_else(|| Error::unknown_key(request.key()))?)?;
    if answer.range().is_some() { Err(Error::busy(request.key())) } else { Ok(answer) }
}
