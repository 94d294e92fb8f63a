//! The driver's errors as ours.

use leaf_core::ErrorKind;
use leaf_driver::wrap_error;

use super::Pool;
use crate::{Driver, Failure, Fault};

impl<D: Driver> Pool<D> {
    pub(super) fn timed_out(&self) -> Failure {
        self.config.timeout_error(self.config.timeout()).into()
    }

    pub(super) fn failure(&self, error: sqlx::Error) -> Failure {
        let fault = self.fault(&error);
        let detail = error
            .as_database_error()
            .map_or_else(|| error.to_string(), |refusal| refusal.message().to_owned());
        Failure { fault, error: wrap_error(&self.config, fault.kind(), detail, error) }
    }

    fn fault(&self, error: &sqlx::Error) -> Fault {
        match error {
            sqlx::Error::Database(error) => self.driver.fault(&**error),
            sqlx::Error::RowNotFound => Fault::MissingTable,
            sqlx::Error::Configuration(_) => Fault::Other(ErrorKind::InvalidInput),
            _ => Fault::Other(ErrorKind::Unavailable),
        }
    }
}
