//! How the store writes, so that neither a crash nor a failover undoes it.
//!
//! No one write concern does that. A replica set needs a majority, but a standalone MongoDB 8
//! answers a majority write before its journal is synced, even with `j: true`. Only a replicated
//! server's reply has an operation time, which shows whether the choice was right.

use std::{collections::HashSet, sync::atomic::Ordering::Relaxed, time::Duration};

use leaf_core::{Error, ErrorKind, Result};
use mongodb::{
    Database,
    bson::{Document, RawArrayBuf, RawBson, RawBsonRef, RawDocument, RawDocumentBuf, rawdoc},
};

use crate::{
    connection::Mongo,
    errors::{code, is_passing},
};

const DUPLICATE_KEY: i32 = 11000;
const TIME_IS_UP: i32 = 50;

/// A change to one document.
#[derive(Clone)]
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

/// What became of several writes.
pub(crate) enum Summary {
    /// Each was confirmed unless it failed. An error in one does not stop the others.
    Finished { failed: HashSet<usize>, inserted: HashSet<usize> },
    /// The time ran out at some write. Those before it were made but are not confirmed.
    TimeIsUp,
    /// Any of them may have been made.
    Unclear,
}

/// How a command ended, if not with an error for the caller.
enum Reply {
    Confirmed(RawDocumentBuf),
    DuplicateKey,
    TimeIsUp,
}

impl Write {
    /// Makes the write, which the server gives up after `time_limit`.
    pub async fn run(self, mongo: &Mongo, time_limit: Duration) -> Result<Before> {
        let may_insert = self.may_insert;
        let collation = self.collation();
        let command = |concern: RawDocumentBuf| {
            rawdoc! {
                "findAndModify": mongo.config.table(),
                "query": self.filter,
                "update": self.update,
                "upsert": may_insert,
                "collation": collation,
                "writeConcern": concern,
                "maxTimeMS": milliseconds(time_limit),
            }
        };
        let reply = match send(mongo, command, may_insert).await? {
            Reply::Confirmed(reply) => reply,
            Reply::DuplicateKey => return Ok(Before::Duplicate),
            Reply::TimeIsUp => return Ok(Before::Locked),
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

    /// Makes the writes in one command, which the server gives up after `time_limit`.
    pub async fn run_all(writes: &[Self], mongo: &Mongo, time_limit: Duration) -> Result<Summary> {
        let statement = |write: Self| {
            let collation = write.collation();
            rawdoc! { "q": write.filter, "u": write.update, "upsert": write.may_insert, "collation": collation }
        };
        let statements: RawArrayBuf = writes.iter().cloned().map(statement).collect();
        let command = |concern: RawDocumentBuf| {
            rawdoc! {
                "update": mongo.config.table(),
                "updates": statements,
                "ordered": false,
                "writeConcern": concern,
                "maxTimeMS": milliseconds(time_limit),
            }
        };
        let reply = match send(mongo, command, false).await? {
            Reply::Confirmed(reply) => reply,
            Reply::TimeIsUp => return Ok(Summary::TimeIsUp),
            Reply::DuplicateKey => return Ok(Summary::Unclear),
        };
        let indexes =
            |list: &str| entries(&reply, list).filter_map(index_of).collect::<HashSet<usize>>();
        let failed = indexes("writeErrors");
        let inserted = indexes("upserted");
        // If one write neither failed nor found its document, it could be any of them.
        let applied = reply.get_i32("n").ok().and_then(|count| usize::try_from(count).ok());
        if applied.map(|applied| applied + failed.len()) != Some(writes.len()) {
            return Ok(Summary::Unclear);
        }
        Ok(Summary::Finished { failed, inserted })
    }

    fn collation(&self) -> RawDocumentBuf {
        if self.overrides_collation {
            rawdoc! { "locale": "simple" }
        } else {
            rawdoc! {}
        }
    }
}

/// Sends the command that is made for the right write concern.
async fn send(
    mongo: &Mongo,
    command: impl FnOnce(RawDocumentBuf) -> RawDocumentBuf,
    may_insert: bool,
) -> Result<Reply> {
    let assumed = mongo.is_replicated.load(Relaxed);
    let copies: RawBson = if assumed { "majority".into() } else { 1.into() };
    // Inside the store's timeout, so that a missing majority is not taken for a dead host.
    let patience = milliseconds(leaf_driver::TimeShare::REPLICAS.of(mongo.config.timeout()));
    let command = command(rawdoc! { "w": copies, "j": true, "wtimeout": patience });
    let call = move |database: Database| async move {
        let mut reply = database.run_raw_command(command.clone()).as_raw().await;
        // The driver repeats no raw command by itself. Running twice at worst leaves a gap.
        if reply.as_ref().is_err_and(|error| is_passing(error) && code(error) != Some(TIME_IS_UP)) {
            reply = database.run_raw_command(command).as_raw().await;
        }
        reply.map(Reply::Confirmed).or_else(|error| match code(&error) {
            Some(TIME_IS_UP) => Ok(Reply::TimeIsUp),
            Some(DUPLICATE_KEY) if may_insert => Ok(Reply::DuplicateKey),
            _ => Err(error),
        })
    };
    let reply = match mongo.run(call).await? {
        Reply::Confirmed(reply) => reply,
        other => return Ok(other),
    };
    let is_late = |error: &RawDocument| error.get_i32("code").ok() == Some(TIME_IS_UP);
    if entries(&reply, "writeErrors").any(is_late) {
        return Ok(Reply::TimeIsUp);
    }
    let field = |name: &str| reply.get(name).map_err(|_| failed(mongo, "sent a malformed reply"));

    // The driver takes this for a success, since the command itself worked.
    if let Some(error) = field("writeConcernError")? {
        let why = error.as_document().and_then(|error| error.get_str("errmsg").ok());
        return Err(failed(
            mongo,
            &format!(
                "did not confirm a write, for which a majority of its members must be up: {}",
                why.unwrap_or("no reason")
            ),
        ));
    }
    let found = field("operationTime")?.is_some() || (assumed && mongo.replicas().await?.is_some());
    if found != assumed {
        mongo.is_replicated.store(found, Relaxed);
        return Err(failed(mongo, "changed between a standalone and a replica set: try again"));
    }
    Ok(Reply::Confirmed(reply))
}

fn entries<'a>(reply: &'a RawDocumentBuf, list: &str) -> impl Iterator<Item = &'a RawDocument> {
    reply.get_array(list).into_iter().flatten().filter_map(|entry| entry.ok()?.as_document())
}

fn index_of(entry: &RawDocument) -> Option<usize> {
    entry.get_i32("index").ok()?.try_into().ok()
}

fn milliseconds(time: Duration) -> i64 {
    // A store's timeout is an hour at most, and 0 would mean no limit.
    (time.as_millis() as i64).max(1)
}

fn failed(mongo: &Mongo, why: &str) -> Error {
    Error::new(ErrorKind::Unavailable, format!("{} {why}", mongo.config.url()))
}
