//! The one write that the store makes, so that neither a crash nor a failover undoes it.
//!
//! No one write concern does that. A replica set needs a majority, but a standalone MongoDB 8
//! answers a majority write before its journal is synced, even with `j: true`. Only a replicated
//! server's reply has an operation time, which shows whether the choice was right.

use std::sync::atomic::Ordering::Relaxed;

use leaf_core::{Error, ErrorKind, Result};
use mongodb::bson::{Document, RawBson, RawBsonRef, RawDocumentBuf, rawdoc};

use crate::connection::{Mongo, code, is_passing};

const DUPLICATE_KEY: i32 = 11000;

/// A `findAndModify` command.
pub(crate) struct Write {
    pub filter: RawDocumentBuf,
    pub update: RawBson,
    pub may_insert: bool,
    pub overrides_collation: bool,
}

pub(crate) enum Before {
    Document(Document),
    Nothing,
    /// No document passed the filter, yet a unique index refused a new one.
    Duplicate,
}

impl Write {
    pub async fn run(self, mongo: &Mongo) -> Result<Before> {
        let (assumed, may_insert) = (mongo.is_replicated.load(Relaxed), self.may_insert);
        let (database, command) = (mongo.database(), self.command(mongo, assumed));
        let call = async move {
            let mut reply = database.run_raw_command(command.clone()).as_raw().await;
            // The driver repeats no raw command by itself. Running twice at worst leaves a gap.
            if reply.as_ref().is_err_and(is_passing) {
                reply = database.run_raw_command(command).as_raw().await;
            }
            match reply {
                Err(error) if may_insert && code(&error) == Some(DUPLICATE_KEY) => Ok(None),
                reply => reply.map(Some),
            }
        };
        let Some(reply) = mongo.run(call).await? else { return Ok(Before::Duplicate) };
        let failed =
            |why: &str| Error::new(ErrorKind::Unavailable, format!("{} {why}", mongo.config.url()));
        let field = |name: &str| reply.get(name).map_err(|_| failed("sent a malformed reply"));

        // The driver takes this for a success, since the command itself worked.
        if let Some(error) = field("writeConcernError")? {
            let why = error.as_document().and_then(|error| error.get_str("errmsg").ok());
            return Err(failed(&format!(
                "did not confirm a write: {}",
                why.unwrap_or("no reason")
            )));
        }
        let found =
            field("operationTime")?.is_some() || (assumed && mongo.replicas().await?.is_some());
        if found != assumed {
            mongo.is_replicated.store(found, Relaxed);
            return Err(failed("changed between a standalone and a replica set: try again"));
        }
        match field("value")? {
            Some(RawBsonRef::Null) => Ok(Before::Nothing),
            value => value
                .and_then(|value| value.as_document()?.try_into().ok())
                .map(Before::Document)
                .ok_or_else(|| failed("sent a malformed document")),
        }
    }

    fn command(self, mongo: &Mongo, is_replicated: bool) -> RawDocumentBuf {
        let copies: RawBson = if is_replicated { "majority".into() } else { 1.into() };
        let patience_ms = i64::try_from(mongo.config.timeout().as_millis()).unwrap_or(i64::MAX);
        rawdoc! {
            "findAndModify": mongo.config.table(),
            "query": self.filter,
            "update": self.update,
            "upsert": self.may_insert,
            "collation": if self.overrides_collation { rawdoc! { "locale": "simple" } } else { rawdoc! {} },
            "writeConcern": { "w": copies, "j": true, "wtimeout": patience_ms },
        }
    }
}
