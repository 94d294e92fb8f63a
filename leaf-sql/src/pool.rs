//! Not sqlx's pool, which pings on every use, takes back a connection whose call was cancelled,
//! and hides a refused connection behind its own timeout.

use std::{
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures_util::future::{Either, select};
use leaf_core::{
    Error, ErrorKind,
    backend::{Audit, Config, ProcessBound},
};
use leaf_driver::backoff;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{
    Answer, Driver, Failure, Fault, Row, Statement, Table,
    slots::{Slot, Slots},
};

const FIRST_BACKOFF: Duration = Duration::from_millis(1);
const MAX_BACKOFF: Duration = Duration::from_millis(8);
const RECLAIM_INTERVAL: Duration = Duration::from_millis(100);

pub struct Pool<D: Driver> {
    pub driver: D,
    pub config: Config,
    table: Arc<Table>,
    slots: Slots,
    /// A connection returns here only after a whole reply, so a cancelled call closes its own.
    idle: ProcessBound<Mutex<Vec<D::Connection>>>,
    /// Lets one caller ask about abandoned statements for all.
    reclaiming: tokio::sync::Mutex<()>,
}

impl<D: Driver> Pool<D> {
    pub fn new(driver: D, config: Config, table: Arc<Table>) -> Self {
        let (slots, idle) = (Slots::new(D::MAX_STATEMENTS), ProcessBound::new(Mutex::default()));
        Self { driver, config, table, slots, idle, reclaiming: Default::default() }
    }

    /// Runs a statement within the store's timeout. It may run twice, which at worst leaves a gap.
    pub async fn run(&self, statement: &Statement) -> Result<Vec<Row>, Failure> {
        self.idle.get()?;
        let deadline = Instant::now() + self.config.timeout();
        let slot = self.acquire(deadline).await?;
        timeout_at(deadline, self.retry(slot, statement, deadline)).await.unwrap_or_else(|_| {
            // What silenced this connection has likely silenced the others.
            self.close_idle();
            Err(self.timed_out())
        })
    }

    /// The rows of a query that has no values.
    pub async fn query(&self, sql: impl Into<String>) -> Result<Vec<Row>, Failure> {
        self.run(&Statement::new(sql)).await
    }

    pub async fn audit(&self) -> Result<Audit, Failure> {
        let mut answers: Vec<Answer> = Vec::new();
        for sql in D::audit_queries(&self.table) {
            let rows = self.query(sql).await;
            if rows.as_ref().is_err_and(|failure| failure.error.kind() == ErrorKind::Denied) {
                // It may have been the login that was refused, and not the query.
                self.query("SELECT 1").await?;
            }
            answers.push(none_if_refused(rows)?);
        }
        Ok(self.driver.judge(&self.table, &answers).with_all(self.table.ignores_a_version()))
    }

    /// Has the next statements run on new connections, which are audited.
    pub(crate) fn close_idle(&self) {
        let _ = self.idle().map(|mut idle| idle.clear());
    }

    /// A restart or a failover can have changed the server, so each connection is audited.
    async fn connect(&self, first: &Statement) -> Result<D::Connection, Failure> {
        let mut connection = self.log_in(first).await?;
        let mut answers: Vec<Answer> = Vec::new();
        for sql in D::audit_queries(&self.table) {
            let rows = self.driver.run(&mut connection, &Statement::new(sql)).await;
            answers.push(none_if_refused(rows.map_err(|error| self.failure(error)))?);
        }
        self.config.admit(&self.driver.judge(&self.table, &answers))?;
        Ok(connection)
    }

    async fn log_in(&self, first: &Statement) -> Result<D::Connection, Failure> {
        let attempt = |config: Config| async move {
            let password = config.url().password().filter(|password| !password.is_empty());
            match self
                .driver
                .connect(first, password.as_deref())
                .await
                .map_err(|it| self.failure(it))
            {
                // Only a denial is the password's business. Other failures keep their fault.
                Err(Failure { fault: Fault::Other(ErrorKind::Denied), error }) => Err(error),
                result => Ok(result),
            }
        };
        self.config.log_in(attempt).await?
    }

    async fn acquire(&self, deadline: Instant) -> Result<Slot<'_>, Failure> {
        if !self.slots.are_all_taken() {
            return timeout_at(deadline, self.slots.acquire()).await.map_err(|_| self.timed_out());
        }
        // Boxed, since it is large and seldom needed.
        let reclaim = Box::pin(self.reclaim_until_failure());
        match timeout_at(deadline, select(pin!(self.slots.acquire()), reclaim)).await {
            Ok(Either::Left((slot, _))) => Ok(slot),
            Ok(Either::Right((failure, _))) => Err(failure),
            Err(_) if self.slots.abandoned().len() < D::MAX_STATEMENTS => Err(self.timed_out()),
            Err(_) => {
                let message = format!(
                    "{} is still running {} statements that timed out, so no more are sent: look \
                     for a held lock, or a synchronous replica that is away",
                    self.config.url(),
                    D::MAX_STATEMENTS
                );
                Err(Error::new(ErrorKind::TimedOut, message).into())
            }
        }
    }

    async fn reclaim_until_failure(&self) -> Failure {
        let _only_one = self.reclaiming.lock().await;
        loop {
            // Well within the timeout, so that one silent connection does not hold up all calls.
            match timeout(self.config.timeout() / 3, self.reclaim()).await {
                Ok(Ok(())) => sleep(RECLAIM_INTERVAL).await,
                Ok(Err(failure)) => return failure,
                Err(_) => {
                    self.close_idle();
                    return self.timed_out();
                }
            }
        }
    }

    async fn reclaim(&self) -> Result<(), Failure> {
        let abandoned = self.slots.abandoned();
        if abandoned.is_empty() {
            return Ok(());
        }
        let idle = self.idle()?.pop();
        let mut connection = match idle {
            Some(connection) => connection,
            None => self.connect(&Statement::new("")).await?,
        };
        let mut running = match self.driver.running_sessions(&mut connection).await {
            Ok(running) => running,
            // A server that will not say must not cost us the slots for good.
            Err(sqlx::Error::Database(_)) => Vec::new(),
            // The next round has a new connection.
            Err(_) => return Ok(()),
        };
        // After a restart, this very connection can have the number of an old one.
        running.retain(|session| Some(*session) != D::session(&connection));
        self.idle()?.push(connection);
        self.slots.reclaim(|session| abandoned.contains(&session) && !running.contains(&session));
        Ok(())
    }

    async fn retry<'a>(
        &'a self,
        mut slot: Slot<'a>,
        statement: &Statement,
        deadline: Instant,
    ) -> Result<Vec<Row>, Failure> {
        // Early enough that the caller hears of the lock, and not of a timeout.
        let give_up = deadline - self.config.timeout() / 10;
        let mut connection = self.idle()?.pop();
        let mut may_be_stale = connection.is_some();
        let mut failures: u32 = 0;
        loop {
            let failure = match self.attempt(&mut slot, &mut connection, statement).await {
                Ok(rows) => {
                    self.idle()?.extend(connection);
                    return Ok(rows);
                }
                Err(failure) => failure,
            };
            if failure.fault != Fault::Busy {
                // It may hold a transaction or a lock.
                connection = None;
            }
            let again = match failure.fault {
                Fault::Busy | Fault::Conflict => Instant::now() < give_up,
                Fault::Other(ErrorKind::Unavailable) => {
                    // The server restarted or was demoted, which the others have yet to learn.
                    self.close_idle();
                    std::mem::take(&mut may_be_stale)
                }
                _ => false,
            };
            if !again {
                return Err(failure);
            }
            if slot.running.is_some() {
                drop(slot);
                slot = self.acquire(deadline).await?;
            }
            failures += 1;
            sleep(backoff(failures, FIRST_BACKOFF, MAX_BACKOFF)).await;
        }
    }

    async fn attempt(
        &self,
        slot: &mut Slot<'_>,
        connection: &mut Option<D::Connection>,
        statement: &Statement,
    ) -> Result<Vec<Row>, Failure> {
        let connection = match connection {
            Some(connection) => connection,
            None => connection.insert(Box::pin(self.connect(statement)).await?),
        };
        slot.running = D::session(connection);
        let result = self.driver.run(connection, statement).await;
        if matches!(result, Ok(_) | Err(sqlx::Error::Database(_))) {
            slot.running = None;
        }
        result.map_err(|error| self.failure(error))
    }

    fn timed_out(&self) -> Failure {
        self.config.timeout_error(self.config.timeout()).into()
    }

    fn failure(&self, error: sqlx::Error) -> Failure {
        let fault = self.fault(&error);
        let detail = error
            .as_database_error()
            .map_or_else(|| error.to_string(), |it| it.message().to_owned());
        Failure { fault, error: self.config.driver_error(fault.kind(), detail, error) }
    }

    fn fault(&self, error: &sqlx::Error) -> Fault {
        match error {
            sqlx::Error::Database(error) => self.driver.fault(&**error),
            sqlx::Error::RowNotFound => Fault::MissingTable,
            sqlx::Error::Configuration(_) => Fault::Other(ErrorKind::InvalidInput),
            _ => Fault::Other(ErrorKind::Unavailable),
        }
    }

    fn idle(&self) -> Result<MutexGuard<'_, Vec<D::Connection>>, Error> {
        Ok(self.idle.get()?.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

fn none_if_refused(rows: Result<Vec<Row>, Failure>) -> Result<Answer, Failure> {
    match rows {
        Err(Failure { fault: Fault::MissingTable, .. }) => Ok(None),
        Err(Failure {
            fault: Fault::Other(ErrorKind::Denied | ErrorKind::InvalidInput), ..
        }) => Ok(None),
        rows => rows.map(Some),
    }
}
