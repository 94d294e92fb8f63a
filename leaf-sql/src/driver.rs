use leaf_core::{
    Error, ErrorKind, Key, Result,
    backend::{Audit, async_trait},
};
use sqlx::{ColumnIndex, Decode};

use crate::{Statement, Table};

/// Opens connections to one kind of database, and runs statements on them.
#[async_trait]
pub trait Driver: Send + Sync + Sized + 'static {
    type Connection: Send;

    /// A server may get one connection more, which asks about statements that timed out.
    const MAX_STATEMENTS: usize = 7;

    /// `RowNotFound` means a database file that is not there yet, and an I/O error of the kind
    /// `PermissionDenied` means a login that cannot be made.
    async fn connect(
        &self,
        first: &Statement,
        password: Option<&str>,
    ) -> sqlx::Result<Self::Connection>;

    /// Reads the reply to its end, so that a failed commit is never missed.
    async fn run(
        &self,
        connection: &mut Self::Connection,
        statement: &Statement,
    ) -> sqlx::Result<Vec<Row>>;

    /// A number by which the server knows the connection's statements. `None` if they end when
    /// the connection does.
    fn session(_connection: &Self::Connection) -> Option<u64> {
        None
    }

    /// The sessions that the server is running a statement for.
    async fn running_sessions(&self, _connection: &mut Self::Connection) -> sqlx::Result<Vec<u64>> {
        Ok(Vec::new())
    }

    /// What the audit asks, on every new connection.
    fn audit_queries(&self, table: &Table) -> Vec<String>;

    /// Has an answer for each of the [`audit_queries`](Self::audit_queries).
    fn judge(&self, table: &Table, answers: &[Answer]) -> Audit;

    /// What an error from the database itself means.
    fn fault(&self, error: &dyn sqlx::error::DatabaseError) -> Fault;
}

/// What a statement that checks the counter puts in its error, where the server lets it choose.
pub const KEPT_BACK: &str = "a trigger kept the counter back";

/// The rows of a query, or `None` if the server does not know it or keeps it from this user.
pub type Answer = Option<Vec<Row>>;

/// What the store should make of an error.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Fault {
    MissingTable,
    /// Another client created the row or the table first.
    Duplicate,
    /// The number does not fit its column.
    OutOfRange,
    /// The server did nothing, and the statement can simply run again.
    Conflict,
    /// Another process holds the file's lock. The connection is still good.
    Busy,
    /// The server gave up waiting for another client's lock.
    Locked,
    /// A trigger or a row policy refused one row, and may allow others.
    RowDenied,
    /// A trigger kept the counter from reaching the end of its range, and the write was undone.
    KeptBack,
    /// The server has no variable of that name.
    UnknownSetting,
    /// The server cannot do that as it is set up now.
    NotInThisState,
    Other(ErrorKind),
}

impl Fault {
    pub(crate) fn kind(self) -> ErrorKind {
        match self {
            Self::MissingTable | Self::OutOfRange | Self::UnknownSetting => ErrorKind::InvalidInput,
            Self::Duplicate | Self::Conflict | Self::Busy | Self::Locked | Self::NotInThisState => {
                ErrorKind::Unavailable
            }
            Self::RowDenied | Self::KeptBack => ErrorKind::Denied,
            Self::Other(kind) => kind,
        }
    }
}

pub struct Failure {
    pub fault: Fault,
    pub error: Error,
}

impl Failure {
    /// Gives the denial of a row its key, so that the other keys are still served.
    pub(crate) fn about(self, key: &Key) -> Self {
        match self.fault {
            Fault::RowDenied | Fault::KeptBack => Self { error: self.error.with_key(key), ..self },
            _ => self,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { fault: Fault::Other(error.kind()), error }
    }
}

pub(crate) fn is<T>(result: &Result<T, Failure>, fault: Fault) -> bool {
    result.as_ref().is_err_and(|failure| failure.fault == fault)
}

pub(crate) fn no_rows_on(result: Result<Vec<Row>, Failure>, faults: &[Fault]) -> Result<Vec<Row>> {
    match result {
        Err(failure) if faults.contains(&failure.fault) => Ok(Vec::new()),
        result => Ok(result?),
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

/// A row as text, so that any column type can be read and judged in one way.
#[derive(Clone, Default)]
pub struct Row(pub(crate) Vec<Option<String>>);

impl Row {
    /// The first cells, for the caller to name. One that the row lacks is NULL.
    pub fn cells<const N: usize>(&self) -> [Cell<'_>; N] {
        std::array::from_fn(|column| Cell(self.0.get(column).and_then(Option::as_deref)))
    }

    pub fn first(&self) -> Cell<'_> {
        let [first] = self.cells();
        first
    }
}

#[derive(Clone, Copy)]
pub struct Cell<'a>(Option<&'a str>);

impl<'a> Cell<'a> {
    /// `None` for NULL, and for bytes that are not UTF-8.
    pub fn text(self) -> Option<&'a str> {
        self.0
    }

    pub fn int(self) -> Option<i64> {
        self.0?.parse().ok()
    }

    /// PostgreSQL writes `t`, and the others 1.
    pub fn is_true(self) -> bool {
        matches!(self.0, Some("t" | "1"))
    }
}

pub fn text_rows<R: sqlx::Row>(rows: Vec<R>) -> Vec<Row>
where
    usize: ColumnIndex<R>,
    for<'r> String: Decode<'r, R::Database>,
{
    let cell = |row: &R, column: usize| row.try_get_unchecked(column).ok().flatten();
    rows.iter().map(|row| Row((0..row.len()).map(|column| cell(row, column)).collect())).collect()
}
