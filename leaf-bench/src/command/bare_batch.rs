//! The plainest way to advance many keys in one atomic round trip, and to learn their counters.

use leaf_core::{Key, backend::async_trait};
use leaf_testkit::servers::Database;
use sqlx::{
    AssertSqlSafe, ConnectOptions, MySqlConnection, PgConnection, Row,
    mysql::{MySqlConnectOptions, MySqlRow},
    postgres::PgConnectOptions,
};

use crate::contender::{BareBatch, ConnectBareBatch};

/// `None` for a database that has no bare batch here.
pub(super) fn connector(
    database: Database,
    url: &str,
) -> anyhow::Result<Option<Box<dyn ConnectBareBatch>>> {
    Ok(match database {
        Database::MySql | Database::MariaDb => {
            Some(Box::new(url.parse::<MySqlConnectOptions>()?.disable_statement_logging()))
        }
        Database::Postgres => {
            Some(Box::new(url.parse::<PgConnectOptions>()?.disable_statement_logging()))
        }
        _ => None,
    })
}

#[async_trait]
impl ConnectBareBatch for PgConnectOptions {
    async fn open(&self) -> anyhow::Result<Box<dyn BareBatch>> {
        Ok(Box::new(self.connect().await?))
    }
}

#[async_trait]
impl BareBatch for PgConnection {
    async fn advance_all(&mut self, keys: &[Key], size: i64) -> anyhow::Result<Vec<(String, i64)>> {
        let sql = "UPDATE leaf_bench SET max_id = max_id + $1 WHERE biz_tag = ANY($2) \
                   RETURNING biz_tag, max_id";
        let names: Vec<&str> = keys.iter().map(Key::as_str).collect();
        Ok(sqlx::query_as(sql).bind(size).bind(names).fetch_all(self).await?)
    }
}

#[async_trait]
impl ConnectBareBatch for MySqlConnectOptions {
    async fn open(&self) -> anyhow::Result<Box<dyn BareBatch>> {
        Ok(Box::new(self.connect().await?))
    }
}

#[async_trait]
impl BareBatch for MySqlConnection {
    /// MySQL has no `RETURNING`, so this is a transaction in one packet, which cannot bind values.
    /// The keys are the benchmark's own, and hold nothing that needs escaping.
    async fn advance_all(&mut self, keys: &[Key], size: i64) -> anyhow::Result<Vec<(String, i64)>> {
        let names = keys.iter().map(Key::as_str).collect::<Vec<_>>().join("','");
        let sql = format!(
            "START TRANSACTION; \
             UPDATE leaf_bench SET max_id = max_id + {size} WHERE biz_tag IN ('{names}'); \
             SELECT biz_tag, max_id FROM leaf_bench WHERE biz_tag IN ('{names}'); \
             COMMIT"
        );
        let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(self).await?;
        let read = |row: &MySqlRow| Ok((String::from_utf8(row.try_get(0)?)?, row.try_get(1)?));
        rows.iter().map(read).collect()
    }
}
