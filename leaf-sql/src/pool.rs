//! Not sqlx's pool, which pings on every use, takes back a connection whose call was cancelled,
//! and hides a refused connection behind its own timeout.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use leaf_core::{ErrorKind, backend::Config};
use leaf_driver::backoff;
use tokio::{sync::Semaphore, time::Instant};

use crate::{Driver, Failure, Fault, Row, Statement};

const FIRST_BACKOFF: Duration = Duration::from_millis(1);
const MAX_BACKOFF: Duration = Duration::from_millis(8);

pub struct Pool<D: Driver> {
    pub driver: D,
    pub config: Config,
    permits: Semaphore,
    /// A connection returns here only after a whole reply, so a cancelled call closes its own.
    idle: Mutex<Vec<D::Connection>>,
}

impl<D: Driver> Pool<D> {
    pub fn new(driver: D, config: Config) -> Self {
        Self { driver, config, permits: Semaphore::new(D::MAX_CONNECTIONS), idle: Mutex::default() }
    }

    /// Runs a statement within the store's timeout. It may run twice, which at worst leaves a gap.
    pub async fn run(&self, statement: &Statement) -> Result<Vec<Row>, Failure> {
        let timed = self.config.within_timeout(async { Ok(self.retry(statement).await) }).await;
        timed.unwrap_or_else(|error| {
            // What silenced this connection has likely silenced the others.
            self.idle().clear();
            Err(Failure { fault: Fault::Other(ErrorKind::TimedOut), error })
        })
    }

    /// The rows of a query that has no values.
    pub async fn query(&self, sql: impl Into<String>) -> Result<Vec<Row>, Failure> {
        self.run(&Statement::new(sql)).await
    }

    /// Its first row, or an empty one.
    pub async fn query_row(&self, sql: impl Into<String>) -> Result<Row, Failure> {
        Ok(self.query(sql).await?.into_iter().next().unwrap_or_default())
    }

    async fn retry(&self, statement: &Statement) -> Result<Vec<Row>, Failure> {
        // Early enough that the caller hears of the lock, and not of a timeout.
        let give_up = Instant::now() + self.config.timeout() * 9 / 10;
        let _permit = self.permits.acquire().await;
        let mut connection = self.idle().pop();
        let mut may_be_stale = connection.is_some();
        let mut failures: u32 = 0;
        loop {
            let error = match self.attempt(&mut connection, statement).await {
                Ok(rows) => {
                    self.idle().extend(connection);
                    return Ok(rows);
                }
                Err(error) => error,
            };
            let fault = self.fault(&error);
            if fault != Fault::Busy {
                // It may hold a transaction or a lock.
                connection = None;
            }
            let again = match fault {
                Fault::Busy | Fault::Conflict => Instant::now() < give_up,
                Fault::Other(ErrorKind::Unavailable) => {
                    // The server restarted or was demoted, which the others have yet to learn.
                    self.idle().clear();
                    std::mem::take(&mut may_be_stale)
                }
                _ => false,
            };
            if !again {
                let detail = error.as_database_error().map(|error| error.message().to_owned());
                let detail = detail.unwrap_or_else(|| error.to_string());
                let error = self.config.driver_error(fault.kind(), detail, error);
                return Err(Failure { fault, error });
            }
            failures += 1;
            tokio::time::sleep(backoff(failures, FIRST_BACKOFF, MAX_BACKOFF)).await;
        }
    }

    async fn attempt(
        &self,
        connection: &mut Option<D::Connection>,
        statement: &Statement,
    ) -> sqlx::Result<Vec<Row>> {
        let connection = match connection {
            Some(connection) => connection,
            None => connection.insert(self.driver.connect(statement).await?),
        };
        self.driver.run(connection, statement).await
    }

    fn fault(&self, error: &sqlx::Error) -> Fault {
        match error {
            sqlx::Error::Database(error) => self.driver.fault(&**error),
            sqlx::Error::RowNotFound => Fault::MissingTable,
            sqlx::Error::Configuration(_) => Fault::Other(ErrorKind::InvalidInput),
            _ => Fault::Other(ErrorKind::Unavailable),
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<D::Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
