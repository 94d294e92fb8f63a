//! A caller's wait for the store, as a task or as a thread.

use std::{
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
    error::Facts,
};

type Receiver = oneshot::Receiver<Result<Ids>>;

impl Shared {
    pub async fn request(self: &Arc<Self>, want: Want) -> Result<Ids> {
        let (reply, follow_up) = self.buffer.request(want);
        let should_yield = self.follow_up(follow_up);
        match reply {
            Reply::Now(result) => {
                if should_yield {
                    tokio::task::yield_now().await;
                }
                result
            }
            Reply::Later(ticket, receiver) => {
                QueueEntry { shared: self, ticket }.wait(receiver).await
            }
        }
    }

    pub fn blocking_request(self: &Arc<Self>, want: Want) -> Result<Ids> {
        let (reply, follow_up) = self.buffer.request(want);
        self.follow_up(follow_up);
        match reply {
            Reply::Now(result) => result,
            Reply::Later(ticket, receiver) => QueueEntry { shared: self, ticket }.park(receiver),
        }
    }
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
            let timer = self.shared.runtime.spawn(async move { time::sleep(timeout).await });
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
        let buffer = &self.shared.buffer;
        let waited =
            format!("waited {:?} for IDs of key {:?}", buffer.settings().timeout, buffer.key);
        let error = match buffer.current_error() {
            Some(cause) => {
                Error::new(ErrorKind::TimedOut, format!("{waited}: {cause}")).with_source(cause)
            }
            None => Error::new(
                ErrorKind::TimedOut,
                format!("{waited}: check that the store answers and the runtime is not blocked"),
            ),
        };
        error.about(buffer.key.as_str(), Facts::None)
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
