use std::fmt::Write;

use leaf_core::{
    ErrorKind, Result,
    backend::{Config, async_trait},
};
use leaf_sql::{Driver, Fault, Row, Statement, connect_options, text_rows};
use sqlx::{
    AssertSqlSafe, ConnectOptions, Executor, MySqlConnection,
    error::DatabaseError,
    mysql::{MySqlConnectOptions, MySqlDatabaseError},
};

const PARAMETERS: &[&str] = &[
    "socket",
    "ssl-ca",
    "ssl-cert",
    "ssl-key",
    "ssl-mode",
    "sslca",
    "sslcert",
    "sslkey",
    "sslmode",
    "tls-sni-servername",
];

/// Without autocommit two clients get the same range. Outside strict mode a full column clamps,
/// so ranges overlap, and a long key is cut.
const SESSION: &str = "SET NAMES utf8mb4, autocommit = 1, sql_safe_updates = 0, \
                       sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'";

pub(crate) struct MySql {
    options: MySqlConnectOptions,
}

impl MySql {
    pub fn new(config: &Config) -> Result<Self> {
        let options: MySqlConnectOptions = connect_options(config, PARAMETERS)?;
        // `SESSION` stands in for sqlx's own first statement.
        let options = options.set_names(false).pipes_as_concat(false).no_engine_substitution(false);
        Ok(Self { options: options.timezone(None).disable_statement_logging() })
    }
}

#[async_trait]
impl Driver for MySql {
    type Connection = MySqlConnection;

    async fn connect(&self, _: &Statement) -> sqlx::Result<MySqlConnection> {
        let mut connection = self.options.connect().await?;
        connection.execute(SESSION).await?;
        Ok(connection)
    }

    async fn run(
        connection: &mut MySqlConnection,
        statement: &Statement,
    ) -> sqlx::Result<Vec<Row>> {
        connection.fetch_all(AssertSqlSafe(statement.inline(hex_literal))).await.map(text_rows)
    }

    fn fault(&self, error: &dyn DatabaseError) -> Fault {
        // The numbers are the same on MySQL and MariaDB, and in either's error reference.
        match error.try_downcast_ref().map_or(0, MySqlDatabaseError::number) {
            1146 => Fault::MissingTable,
            1050 | 1062 => Fault::Duplicate,
            1264 | 1690 => Fault::OutOfRange,
            1205 | 1213 => Fault::Conflict,
            1044 | 1045 | 1130 | 1142 | 1143 | 1227 | 1698 | 3159 => {
                Fault::Other(ErrorKind::Denied)
            }
            // No such database or column, or a value that the table cannot take.
            1046 | 1048 | 1049 | 1054 | 1267 | 1364 | 1366 | 1406 | 3854 | 3988 => {
                Fault::Other(ErrorKind::InvalidInput)
            }
            _ => Fault::Other(ErrorKind::Unavailable),
        }
    }
}

/// In hex, no text can end its literal, whatever the server's escaping mode.
fn hex_literal(text: &str) -> String {
    let mut literal = "_utf8mb4 X'".to_owned();
    text.bytes().for_each(|byte| _ = write!(literal, "{byte:02x}"));
    literal + "'"
}
