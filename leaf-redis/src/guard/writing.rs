//! Running scripts under the guard.

use std::sync::Arc;

use leaf_core::{Error, ErrorKind, Key, Result, backend::BatchResult};
use redis::{Cmd, FromRedisValue};

use super::Guard;
use crate::server::{Access, Server};

/// Which scripts of a batch check the server's history.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Checked {
    Each,
    /// The check costs as much as a reservation. On one connection, a history that is still the
    /// same at the end was so throughout. If it is not, the other ranges become gaps.
    Last,
}

/// Runs a script for each key. Those that meet a history which this process has not accepted
/// run again after a look.
pub(crate) async fn write_guarded<T: FromRedisValue>(
    server: &Server,
    guard: Option<&Arc<Guard>>,
    keys: &[&Key],
    command: impl Fn(usize, Option<&str>) -> Cmd,
    checked: Checked,
) -> BatchResult<T> {
    let mut look = match guard {
        Some(guard) => Some(guard.last_look().await?),
        None => None,
    };
    let mut results: Vec<Option<Result<T>>> = keys.iter().map(|_| None).collect();
    for is_second_try in [false, true] {
        let accepted = look.as_ref().and_then(|look| look.accepted.as_deref());
        let has_stopped = look.as_ref().is_some_and(|look| look.stop.is_some());
        let checks_each = checked == Checked::Each || has_stopped || is_second_try;
        let waiting: Vec<usize> =
            (0..keys.len()).filter(|&index| results[index].is_none()).collect();
        let script = |&index: &usize| {
            let is_checked = checks_each || waiting.last() == Some(&index);
            (keys[index], command(index, accepted.filter(|_| is_checked)))
        };
        let replies: Vec<Result<Option<T>>> =
            server.each(Access::Write, waiting.iter().map(script).collect()).await?;
        // A script that met a corrupt counter had passed the check. One that was denied never ran.
        let has_passed = |reply: &Result<Option<T>>| match reply {
            Ok(reply) => reply.is_some(),
            Err(error) => error.kind() == ErrorKind::InvalidData,
        };
        if checks_each || accepted.is_none() || replies.last().is_some_and(has_passed) {
            for (index, reply) in waiting.into_iter().zip(replies) {
                results[index] = reply.transpose();
            }
        }
        match guard {
            Some(guard) if !is_second_try && results.iter().any(Option::is_none) => {
                look = Some(guard.look().await?);
            }
            _ => break,
        }
    }
    let refusal = look.and_then(|look| look.stop).unwrap_or_else(|| {
        Error::new(
            ErrorKind::Unavailable,
            format!("{}: the primary is changing", server.config().url()),
        )
    });
    Ok(results.into_iter().map(|result| result.unwrap_or_else(|| Err(refusal.clone()))).collect())
}
