//! How the store writes, so that neither a crash nor a failover undoes it.
//!
//! No one write concern does that. A replica set needs a majority, but a standalone MongoDB 8
//! answers a majority write before its journal is synced, even with `j: true`. Only a replicated
//! server's reply has an operation time, which shows whether the choice was right.

use std::{collections::HashSet, sync::atomic::Ordering::Relaxed, time::Duration};

use leaf_core::{Error, ErrorKind, Result};
use mongodb::bson::{Document, RawArrayBuf, RawBson, RawBsonRef, RawDocumentBuf, rawdoc};

use crate::connection::{Mongo, code, is_passing};

const DUPLICATE_KEY: i32 = 11000;
const TIME_IS_UP: i32 = 50;

/// A change to one document.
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
    /// The server ran out of time, as it does when a transaction holds the document.
    Locked,
}

/// What became of several writes. An error in one does not stop the others.
#[derive(Default)]
pub(crate) struct Summary {
    /// How many found or inserted a document, and had no error.
    pub applied: usize,
    pub failed: HashSet<usize>,
    pub inserted: HashSet<usize>,
}

impl Write {
    pub async fn run(self, mongo: &Mongo) -> Result<Before> {
        let (may_insert, collation) = (self.may_insert, self.collation());
        let command = |concern: RawDocumentBuf| {
            rawdoc! {
                "findAndModify": mongo.config.table(),
                "query": self.filter,
                "update": self.update,
                "upsert": may_insert,
                "collation": collation,
                "writeConcern": concern,
                // Otherwise the server would go on waiting for a lock after we have given up.
                "maxTimeMS": milliseconds(mongo.config.timeout() * 4 / 5),
            }
        };
        let expected: &[i32] =
            if may_insert { &[TIME_IS_UP, DUPLICATE_KEY] } else { &[TIME_IS_UP] };
        let reply = match send(mongo, command, expected).await? {
            Ok(reply) => reply,
            Err(DUPLICATE_KEY) => return Ok(Before::Duplicate),
            Err(_) => return Ok(Before::Locked),
        };
        match reply.get("value") {
            Ok(Some(RawBsonRef::Null)) => Ok(Before::Nothing),
            value => value
                .ok()
                .and_then(|value| value?.as_document()?.try_into().ok())
                .map(Before::Document)
                .ok_or_else(|| failed(mongo, "sent a malformed document")),
        }
    }

    /// Makes the writes in one command. If it runs out of time, none counts as applied.
    pub async fn run_all(writes: Vec<Self>, mongo: &Mongo) -> Result<Summary> {
        if writes.is_empty() {
            return Ok(Summary::default());
        }
        let statement = |write: Self| {
            let collation = write.collation();
            rawdoc! { "q": write.filter, "u": write.update, "upsert": write.may_insert, "collation": collation }
        };
        let statements: RawArrayBuf = writes.into_iter().map(statement).collect();
        let command = |concern: RawDocumentBuf| {
            rawdoc! {
                "update": mongo.config.table(),
                "updates": statements,
                "ordered": false,
                "writeConcern": concern,
                // There is no passing over a locked document, so its wait is kept shorter.
                "maxTimeMS": milliseconds(mongo.config.timeout() / 2),
            }
        };
        let Ok(reply) = send(mongo, command, &[TIME_IS_UP]).await? else {
            return Ok(Summary::default());
        };
        let indexes = |list: &str| {
            numbers_in(&reply, list, "index").filter_map(|index| index.try_into().ok()).collect()
        };
        Ok(Summary {
            applied: reply.get_i32("n").ok().and_then(|count| count.try_into().ok()).unwrap_or(0),
            failed: indexes("writeErrors"),
            inserted: indexes("upserted"),
        })
    }

    fn collation(&self) -> RawDocumentBuf {
        if self.overrides_collation {
            rawdoc! { "locale": "simple" }
        } else {
            rawdoc! {}
        }
    }
}

/// Sends the command that is made for the right write concern. Gives its reply once the write is
/// confirmed, or the code of an `expected` error.
async fn send(
    mongo: &Mongo,
    command: impl FnOnce(RawDocumentBuf) -> RawDocumentBuf,
    expected: &'static [i32],
) -> Result<Result<RawDocumentBuf, i32>> {
    let assumed = mongo.is_replicated.load(Relaxed);
    let copies: RawBson = if assumed { "majority".into() } else { 1.into() };
    let command = command(
        rawdoc! { "w": copies, "j": true, "wtimeout": milliseconds(mongo.config.timeout()) },
    );
    let database = mongo.database();
    let call = async move {
        let expected_code =
            |error: &mongodb::error::Error| code(error).filter(|code| expected.contains(code));
        let mut reply = database.run_raw_command(command.clone()).as_raw().await;
        // The driver repeats no raw command by itself. Running twice at worst leaves a gap.
        if reply.as_ref().is_err_and(|error| is_passing(error) && expected_code(error).is_none()) {
            reply = database.run_raw_command(command).as_raw().await;
        }
        reply.map(Ok).or_else(|error| expected_code(&error).map(Err).ok_or(error))
    };
    let reply = match mongo.run(call).await? {
        Ok(reply) if numbers_in(&reply, "writeErrors", "code").all(|code| code != TIME_IS_UP) => {
            reply
        }
        other => return Ok(other.and(Err(TIME_IS_UP))),
    };
    let field = |name: &str| reply.get(name).map_err(|_| failed(mongo, "sent a malformed reply"));

    // The driver takes this for a success, since the command itself worked.
    if let Some(error) = field("writeConcernError")? {
        let why = error.as_document().and_then(|error| error.get_str("errmsg").ok());
        return Err(failed(
            mongo,
            &format!("did not confirm a write: {}", why.unwrap_or("no reason")),
        ));
    }
    let found = field("operationTime")?.is_some() || (assumed && mongo.replicas().await?.is_some());
    if found != assumed {
        mongo.is_replicated.store(found, Relaxed);
        return Err(failed(mongo, "changed between a standalone and a replica set: try again"));
    }
    Ok(Ok(reply))
}

/// One field of each document in a list of the reply.
fn numbers_in(reply: &RawDocumentBuf, list: &str, field: &str) -> impl Iterator<Item = i32> {
    let entries = reply.get_array(list).into_iter().flatten().flatten();
    entries.filter_map(move |entry| entry.as_document()?.get_i32(field).ok())
}

fn milliseconds(time: Duration) -> i64 {
    // A store's timeout is an hour at most, and 0 would mean no limit.
    (time.as_millis() as i64).max(1)
}

fn failed(mongo: &Mongo, why: &str) -> Error {
    Error::new(ErrorKind::Unavailable, format!("{} {why}", mongo.config.url()))
}
