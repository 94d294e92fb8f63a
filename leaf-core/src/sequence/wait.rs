//! A caller's wait for the store, as a task or as a thread.

use std::{
    fmt::Display,
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::Instant,
};

use futures_util::future::{Either, select};
use tokio::{runtime::Handle, sync::oneshot, task::coop::unconstrained, time};

use super::shared::Shared;
use crate::{
    Error, ErrorKind, Ids, Result,
    buffer::{Reply, Ticket, Want},
    dispatch::{Delay, has_ended},
    error::Facts,
};

/// In a crowd a key has few tries, and may have lost those to other processes in plain races.
const SKIPS_THAT_SHOW_A_LOCK: u32 = 5;

/// How many runtimes may end under one call before it gives up.
const MAX_MOVES: u32 = 64;

type Receiver = oneshot::Receiver<Result<Ids>>;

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
                    QueueEntry { shared: self, ticket }.wait(receiver).await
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
                    QueueEntry { shared: self, ticket }.park(receiver)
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

/// A place in the queue, given up on drop so that a caller who left is not counted as demand.
struct QueueEntry<'a> {
    shared: &'a Shared,
    ticket: Ticket,
}

impl QueueEntry<'_> {
    async fn wait(self, receiver: Receiver) -> Result<Ids> {
        let timeout = self.shared.buffer.settings().timeout;
        let reply = if Handle::try_current().is_ok() {
            time::timeout(timeout, receiver).await.ok()
        } else {
            // Another executor has no tokio timer, so borrow one from the key's runtime.
            let timer = self.shared.link.runtime().spawn(async move { time::sleep(timeout).await });
            match select(receiver, timer).await {
                Either::Left((reply, timer)) => {
                    timer.abort();
                    Some(reply)
                }
                Either::Right((Ok(()), _)) => None,
                Either::Right((Err(_), _)) => return Err(Error::no_runtime()),
            }
        };
        reply.ok_or_else(|| self.timed_out())?.map_err(|_| Error::no_runtime())?
    }

    fn park(self, receiver: Receiver) -> Result<Ids> {
        let deadline = Instant::now() + self.shared.buffer.settings().timeout;
        let waker = Waker::from(Arc::new(Unparker(thread::current())));
        // Inside a task whose budget is spent, tokio would hide the reply.
        let mut receiver = pin!(unconstrained(receiver));
        loop {
            if let Poll::Ready(reply) = receiver.as_mut().poll(&mut Context::from_waker(&waker)) {
                return reply.map_err(|_| Error::no_runtime())?;
            }
            let left = deadline.checked_duration_since(Instant::now());
            thread::park_timeout(left.ok_or_else(|| self.timed_out())?);
        }
    }

    fn timed_out(&self) -> Error {
        let Shared { buffer, link, .. } = self.shared;
        let (key, timeout) = (&buffer.key, buffer.settings().timeout);
        let because = |reason: &dyn Display, facts: Facts| {
            let message = format!("waited {timeout:?} for IDs of key {key:?}: {reason}");
            Error::new(ErrorKind::TimedOut, message).about(key.as_str(), facts)
        };
        let delay = link.dispatcher.delay(timeout);
        let skips_for_lock = if delay.is_some() { SKIPS_THAT_SHOW_A_LOCK } else { 1 };
        let own = buffer
            .current_error()
            .or_else(|| (buffer.skips() >= skips_for_lock).then(|| Error::busy(key)));
        match (own, delay) {
            (_, Some(Delay::StoreIsAway(cause))) | (Some(cause), _) => {
                let facts = if cause.is_busy() { Facts::Busy } else { Facts::None };
                because(&cause, facts).with_source(cause)
            }
            (None, Some(Delay::Overloaded { keys_waiting })) => because(
                &format_args!(
                    "the allocator is overloaded: the store answers, but more keys need it than \
                     it can serve in time ({keys_waiting} still wait); try again, open fewer keys \
                     at once, or use larger segments"
                ),
                Facts::Overloaded,
            ),
            (None, None) => {
                because(&"check that the store answers and the runtime is not blocked", Facts::None)
            }
        }
    }
}

impl Drop for QueueEntry<'_> {
    fn drop(&mut self) {
        self.shared.buffer.leave(self.ticket);
    }
}

struct Unparker(Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

pub(super) fn only_id(mut ids: Ids) -> Result<i64> {
    ids.next().ok_or_else(empty_reply)
}

pub(crate) fn empty_reply() -> Error {
    Error::new(ErrorKind::InvalidData, "a request was answered with no IDs: this is a bug in Leaf")
}
