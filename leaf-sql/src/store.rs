use std::{fmt, slice, sync::Arc, time::Duration};

use leaf_core::{
    Error, ErrorKind, Key, NewKey, Result,
    backend::{
        Audit, BatchResult, Change, Config, Counter, History, Limits, Neighbour, Page, PageRequest,
        Request, Reservation, SegmentStore, async_trait, only_result,
    },
};
use leaf_driver::{check_version_column, in_parts};

use crate::{
    Dialect, Fault, Statement, Table, batches,
    driver::{is, no_rows_on},
    guard::Guard,
    neighbours::{neighbours, refuse_another_shape},
    rows::{Catalog, Rows},
};

/// An `UPDATE` can pass over a row that then turns out to have room, if someone has just changed the
/// row or the column. It takes two tries to learn of a changed table. If the rest fail too, something
/// blocks the update.
const MAX_TRIES: u32 = 5;
const BATCH_KEYS: usize = 500;

pub struct SqlStore<D: Dialect> {
    pub(crate) rows: Arc<Rows<D>>,
    guard: Option<Arc<Guard<D>>>,
}

#[async_trait]
impl<D: Dialect> SegmentStore for SqlStore<D> {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        let guard = self.guard_unless(request.ignores_history());
        for tries in 1..=MAX_TRIES {
            let is_intact = condition_of(guard).await?;
            if let Some(granted) = self.advance(request, is_intact.as_deref()).await? {
                return Ok(granted);
            }
            let key = request.key();
            let counter =
                only_result(self.read(slice::from_ref(key), Catalog::AskIfNarrow, guard).await)?;
            let counter = counter.ok_or_else(|| Error::unknown_key(key))?;
            let answer = request.try_against(&counter)?;
            if answer.range().is_none() {
                return Ok(answer);
            }
            // The row has room. Once that can be a race, but twice suggests a changed table.
            if tries > 1 {
                self.rows.learn_again().await?;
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
        let answers = self.rows.pool.audit_answers().await?;
        let audit = self.rows.pool.judge(&answers);
        match &self.guard {
            Some(guard) => Ok(audit.with_all(guard.findings(answers).await?)),
            None => Ok(audit),
        }
    }

    async fn reserve_many(&self, requests: &[Request]) -> BatchResult<Reservation> {
        self.rows.look_for_table().await?;
        in_parts(requests, self.limits().max_batch_keys(), |part| async move {
            match &part[..] {
                [request] if !self.rows.takes_batches() => {
                    Ok(vec![Ok(self.reserve(request).await?)])
                }
                part => batches::reserve(self, part).await,
            }
        })
        .await
    }

    async fn create_many(&self, keys: &[(Key, NewKey)]) -> BatchResult<bool> {
        let most = self.limits().max_batch_keys();
        in_parts(keys, most, |part| async move { self.create_part(&part).await }).await
    }

    async fn get_many(&self, keys: &[Key]) -> BatchResult<Option<Counter>> {
        in_parts(keys, BATCH_KEYS, |part| async move {
            // Leaf's own records are read too often for the catalog, and batches must be quick.
            let is_one_user_key = matches!(&part[..], [key] if !key.is_internal());
            let catalog = if is_one_user_key { Catalog::Ask } else { Catalog::AskIfNarrow };
            self.rows.read(&part, catalog).await
        })
        .await
    }

    async fn neighbours(&self) -> Result<Vec<Neighbour>> {
        neighbours(&self.rows.pool).await
    }

    async fn history(&self) -> Result<History> {
        match &self.guard {
            Some(guard) => guard.history().await,
            None => Ok(History::Unguarded),
        }
    }

    async fn renew_mark(&self) -> Result<()> {
        match &self.guard {
            Some(guard) => guard.renew().await,
            None => Ok(()),
        }
    }

    /// By the server's clock, which wrote the times.
    async fn time_since_last_write(&self) -> Result<Option<Duration>> {
        if let Some(guard) = &self.guard
            && let Some(age) = guard.age_of_mark().await?
        {
            return Ok(Some(age));
        }
        self.rows.look_for_table().await?;
        let Some(column) = self.rows.table.timestamp() else { return Ok(None) };
        let age = D::milliseconds_since(&format!("MAX({column})"));
        let rows =
            self.rows.pool.query(format!("SELECT {age} FROM {}", self.rows.table.name)).await;
        let age =
            no_rows_on(rows, &[Fault::MissingTable])?.first().and_then(|row| row.first().int());
        Ok(age.and_then(|age| u64::try_from(age).ok()).map(Duration::from_millis))
    }

    fn place(&self) -> Option<String> {
        Some(self.rows.pool.config.place())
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
        let rows = Arc::new(Rows::connect(driver, config).await?);
        // This names a wrong table or column now, and not as an unknown key later.
        let probe = match rows.look_for_table().await {
            // The probe's own error says more about a column that is missing.
            Err(failure) if failure.error.kind() != ErrorKind::InvalidData => {
                return Err(failure.into());
            }
            _ => rows.learn_again().await,
        };
        if is(&probe, Fault::Other(ErrorKind::InvalidInput)) {
            refuse_another_shape(&rows.pool).await?;
        }
        if !(rows.table.is_leaf_alloc && is(&probe, Fault::MissingTable)) {
            probe?;
        }
        Ok(Self { guard: Guard::new(&rows), rows })
    }

    pub(crate) fn guard_unless(&self, ignores_history: bool) -> Option<&Arc<Guard<D>>> {
        self.guard.as_ref().filter(|_| !ignores_history)
    }

    /// The read that goes with a write. With a `guard`, it fails if the store has stopped.
    pub(crate) async fn read(
        &self,
        keys: &[Key],
        catalog: Catalog,
        guard: Option<&Arc<Guard<D>>>,
    ) -> BatchResult<Option<Counter>> {
        match guard {
            Some(guard) => guard.read_keys(keys, catalog).await,
            None => self.rows.read(keys, catalog).await,
        }
    }

    /// The mark is checked with the read. A key that slips in as the store stops gives no ID, since
    /// each reservation has the check in it.
    async fn create_part(&self, keys: &[(Key, NewKey)]) -> BatchResult<bool> {
        let guard = self.guard_unless(keys.iter().all(|(_, new)| new.ignores_history()));
        let names: Vec<Key> = keys.iter().map(|(key, _)| key.clone()).collect();
        let catalog = if keys.len() == 1 { Catalog::Ask } else { Catalog::AskIfNarrow };
        let created = self.rows.create(keys, self.read(&names, catalog, guard).await?).await?;
        // If the table was made just now, this makes its mark. A failure is left to the next write.
        let _ = condition_of(guard).await;
        Ok(created)
    }

    /// `None` if no row passed the guard, for whatever reason.
    async fn advance(
        &self,
        request: &Request,
        is_intact: Option<&str>,
    ) -> Result<Option<Reservation>> {
        let Some(by) = self.rows.advance_for(request) else { return Ok(None) };
        match D::advance(&self.rows.pool, &self.rows.table, &by, is_intact).await {
            Err(failure) if failure.fault == Fault::Locked => {
                Err(Error::busy(by.key).with_source(failure.error))
            }
            changed => {
                let changed = changed.map_err(|failure| failure.about(by.key));
                let changed = no_rows_on(
                    changed,
                    &[Fault::MissingTable, Fault::OutOfRange, Fault::UnknownSetting],
                )?;
                self.rows.granted(request, &changed.iter().collect::<Vec<_>>())
            }
        }
    }
}

pub(crate) async fn condition_of<D: Dialect>(
    guard: Option<&Arc<Guard<D>>>,
) -> Result<Option<Arc<str>>> {
    match guard {
        Some(guard) => guard.condition().await,
        None => Ok(None),
    }
}

impl<D: Dialect> fmt::Debug for SqlStore<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rows.pool.config.url().fmt(f)
    }
}
