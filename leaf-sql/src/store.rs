use std::{fmt, slice};

use leaf_core::{
    Error, ErrorKind, Key, NewKey, Result,
    backend::{
        Audit, BatchResult, Change, Config, Counter, Limits, Neighbour, Page, PageRequest, Request,
        Reservation, SegmentStore, async_trait, only_result,
    },
};
use leaf_driver::{check_version_column, in_parts};

use crate::{
    Dialect, Fault, Statement, Table, batches,
    driver::{is, no_rows_on},
    neighbours::{neighbours, refuse_another_shape},
    rows::Rows,
};

/// An `UPDATE` can pass over a row that then turns out to have room, if someone has just changed the
/// row or the column. If that keeps happening, something blocks the update.
const MAX_TRIES: u32 = 4;
const BATCH_KEYS: usize = 500;

pub struct SqlStore<D: Dialect> {
    rows: Rows<D>,
}

#[async_trait]
impl<D: Dialect> SegmentStore for SqlStore<D> {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        for _ in 0..MAX_TRIES {
            if let Some(granted) = self.advance(request).await? {
                return Ok(granted);
            }
            let key = request.key();
            let counter = self.get(key).await?.ok_or_else(|| Error::unknown_key(key))?;
            let answer = request.try_against(&counter)?;
            if answer.range().is_none() {
                return Ok(answer);
            }
        }
        let message = format!(
            "{} lets key {:?} be read but not updated: check its triggers and row policies",
            self.rows.table.name,
            request.key()
        );
        Err(Error::new(ErrorKind::Denied, message).with_key(request.key()))
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        only_result(self.create_many(&[(key.clone(), new.clone())]).await)
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        only_result(self.get_many(slice::from_ref(key)).await)
    }

    async fn list(&self, request: &PageRequest) -> Result<Page> {
        self.rows.list(request).await
    }

    async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        change.validate()?;
        self.rows.look_for_table().await?;
        let Table { name, counter, step, holds, .. } = &*self.rows.table;
        // A NULL fails the comparison, so this also mends a counter that is NULL.
        let mut set = match change.next_id().map(|next_id| next_id - holds.offset()) {
            Some(least) => format!(
                "{counter} = CASE WHEN {counter} >= {least} THEN {counter} ELSE {least} END"
            ),
            None => D::rewrite_row(&self.rows.table),
        };
        if let Some(value) = change.step() {
            let step = step
                .as_ref()
                .ok_or_else(|| Error::invalid(format!("{name} has no step column")))?;
            set += &format!(", {step} = {value}");
        }
        let touch = self.rows.table.touch();
        let row = D::row_of_key(&self.rows.table);
        let sql = format!(
            "UPDATE {name} SET {set}{touch} WHERE {row}{}",
            self.rows.table.and_is_unshared()
        );
        let update = Statement::new(D::durable(&sql)).text(key.as_str());
        let updated = self.rows.pool.run(&update).await.map_err(|failure| failure.about(key));
        no_rows_on(updated, &[Fault::MissingTable])?;
        self.get(key).await?.ok_or_else(|| Error::unknown_key(key))
    }

    async fn audit(&self) -> Result<Audit> {
        Ok(self.rows.pool.audit().await?)
    }

    async fn reserve_many(&self, requests: &[Request]) -> BatchResult<Reservation> {
        self.rows.look_for_table().await?;
        in_parts(requests, self.limits().max_batch_keys(), |part| async move {
            match &part[..] {
                [request] if !self.rows.takes_batches() => {
                    Ok(vec![Ok(self.reserve(request).await?)])
                }
                part => batches::reserve(&self.rows, part).await,
            }
        })
        .await
    }

    async fn create_many(&self, keys: &[(Key, NewKey)]) -> BatchResult<bool> {
        let most = self.limits().max_batch_keys();
        in_parts(keys, most, |part| async move { self.rows.create(&part).await }).await
    }

    async fn get_many(&self, keys: &[Key]) -> BatchResult<Option<Counter>> {
        in_parts(keys, BATCH_KEYS, |part| async move { self.rows.read(&part).await }).await
    }

    async fn neighbours(&self) -> Result<Vec<Neighbour>> {
        neighbours(&self.rows.pool).await
    }

    fn limits(&self) -> Limits {
        // One statement is left for listings, audits and health checks.
        let limits = Limits::default().with_max_calls(D::MAX_STATEMENTS - 1).with_own_timeout();
        limits.with_max_batch_keys(if self.rows.takes_batches() { BATCH_KEYS } else { 1 })
    }
}

impl<D: Dialect> SqlStore<D> {
    pub async fn open(driver: D, config: Config) -> Result<Self> {
        check_version_column(&config)?;
        let rows = Rows::new(driver, config);
        // This names a wrong table or column now, and not as an unknown key later.
        let probe = match rows.look_for_table().await {
            // The probe's own error says more about a column that is missing.
            Err(failure) if failure.error.kind() != ErrorKind::InvalidData => {
                return Err(failure.into());
            }
            _ => rows.select("WHERE 1 = 0").await,
        };
        if is(&probe, Fault::Other(ErrorKind::InvalidInput)) {
            refuse_another_shape(&rows.pool).await?;
        }
        if !(rows.table.is_leaf_alloc && is(&probe, Fault::MissingTable)) {
            probe?;
        }
        Ok(Self { rows })
    }

    /// `None` if no row passed the guard, for whatever reason.
    async fn advance(&self, request: &Request) -> Result<Option<Reservation>> {
        let Some(by) = self.rows.advance_for(request) else { return Ok(None) };
        match D::advance(&self.rows.pool, &self.rows.table, &by).await {
            Err(failure) if failure.fault == Fault::Locked => {
                Err(Error::busy(by.key).with_source(failure.error))
            }
            changed => {
                let changed = changed.map_err(|failure| failure.about(by.key));
                let changed = no_rows_on(changed, &[Fault::MissingTable, Fault::OutOfRange])?;
                self.rows.granted(request, &changed.iter().collect::<Vec<_>>())
            }
        }
    }
}

impl<D: Dialect> fmt::Debug for SqlStore<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rows.pool.config.url().fmt(f)
    }
}
