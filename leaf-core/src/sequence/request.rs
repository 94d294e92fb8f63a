//! A caller's request to its buffer, which is made again if the key's runtime ends under it.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::{shared::Shared, waiter::Waiter};
use crate::{
    Error, ErrorKind, Ids, Result,
    background::has_ended,
    buffer::{Reply, Want},
};

/// How many runtimes may end under one call before it gives up.
const MAX_MOVES: u32 = 64;

impl Shared {
    pub async fn request(self: &Arc<Self>, want: Want) -> Result<Ids> {
        let mut moves: u32 = 0;
        loop {
            let (reply, should_yield) = self.ask(want.clone());
            let result = match reply {
                Reply::Now(result) => {
                    if should_yield {
                        tokio::task::yield_now().await;
                    }
                    result
                }
                Reply::Later(ticket, receiver) => {
                    Waiter { shared: self, ticket }.wait(receiver).await
                }
            };
            // A call that was under way at a fork ends in both processes.
            if self.buffer.is_inherited() {
                return Err(Error::forked());
            }
            if !should_move(&result, &mut moves) {
                return result;
            }
        }
    }

    pub fn blocking_request(self: &Arc<Self>, want: Want) -> Result<Ids> {
        let mut moves: u32 = 0;
        loop {
            let result = match self.ask(want.clone()) {
                (Reply::Now(result), _) => result,
                (Reply::Later(ticket, receiver), _) => {
                    Waiter { shared: self, ticket }.park(receiver)
                }
            };
            if !should_move(&result, &mut moves) {
                return result;
            }
        }
    }

    /// Also says whether the caller should yield.
    fn ask(self: &Arc<Self>, want: Want) -> (Reply, bool) {
        let (reply, follow_up) = self.buffer.request(want);
        (reply, self.follow_up(follow_up))
    }
}

/// Whether the key's runtime ended under a caller who has another, to which asking again moves it.
fn should_move(result: &Result<Ids>, moves: &mut u32) -> bool {
    *moves += 1;
    result.as_ref().is_err_and(Error::lacks_a_runtime)
        && *moves <= MAX_MOVES
        && Handle::try_current().is_ok_and(|current| !has_ended(&current))
}

pub(super) fn only_id(mut ids: Ids) -> Result<i64> {
    ids.next().ok_or_else(empty_reply)
}

pub(crate) fn empty_reply() -> Error {
    Error::new(ErrorKind::InvalidData, "a request was answered with no IDs: this is a bug in Leaf")
}
