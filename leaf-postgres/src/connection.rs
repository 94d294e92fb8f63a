use std::fmt::Write;

use leaf_core::{
    ErrorKind, Result,
    backend::{Config, async_trait},
};
use leaf_sql::{Driver, Fault, Row, Statement, connect_options, text_rows};
use sqlx::{
    AssertSqlSafe, ConnectOptions, Executor, PgConnection, error::DatabaseError,
    postgres::PgConnectOptions,
};

const PARAMETERS: &[&str] = &[
    "application_name",
    "dbname",
    "host",
    "hostaddr",
    "options",
    "password",
    "port",
    "ssl-ca",
    "ssl-cert",
    "ssl-key",
    "ssl-mode",
    "ssl-root-cert",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "user",
];

pub(crate) struct Postgres {
    options: PgConnectOptions,
}

impl Postgres {
    pub fn new(config: &Config) -> Result<Self> {
        let options: PgConnectOptions = connect_options(config, PARAMETERS)?;
        // PgBouncer refuses a start-up parameter that it does not know.
        Ok(Self { options: options.extra_float_digits(None).disable_statement_logging() })
    }
}

#[async_trait]
impl Driver for Postgres {
    type Connection = PgConnection;

    async fn connect(&self, _: &Statement) -> sqlx::Result<PgConnection> {
        self.options.connect().await
    }

    async fn run(connection: &mut PgConnection, statement: &Statement) -> sqlx::Result<Vec<Row>> {
        connection.fetch_all(AssertSqlSafe(statement.inline(escaped_literal))).await.map(text_rows)
    }

    fn fault(&self, error: &dyn DatabaseError) -> Fault {
        let code = error.code().unwrap_or_default();
        // The codes are in Appendix A of PostgreSQL's manual.
        match (&*code, code.get(..2).unwrap_or_default()) {
            ("42P01", _) => Fault::MissingTable,
            ("23505" | "42P07" | "42710", _) => Fault::Duplicate,
            ("22003", _) => Fault::OutOfRange,
            ("40001" | "40P01", _) => Fault::Conflict,
            ("42501", _) | (_, "28") => Fault::Other(ErrorKind::Denied),
            (_, "22" | "23" | "3D" | "3F" | "42") => Fault::Other(ErrorKind::InvalidInput),
            _ => Fault::Other(ErrorKind::Unavailable),
        }
    }
}

/// All but letters and digits become code points, so no text can end its literal.
fn escaped_literal(text: &str) -> String {
    let mut literal = "E'".to_owned();
    for character in text.chars() {
        if character.is_ascii_alphanumeric() {
            literal.push(character);
        } else {
            let _ = write!(literal, "\\U{:08x}", u32::from(character));
        }
    }
    literal + "'"
}
