//! A caller's wait for its buffer's answer, as a task or as a thread.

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
use crate::{Error, Ids, Result, buffer::Ticket, queue::Wait};

type Receiver = oneshot::Receiver<Result<Ids>>;

/// A place among a buffer's waiters. It is given up on drop, so that a caller who has left is not
/// counted as demand.
pub(super) struct Waiter<'a> {
    pub shared: &'a Shared,
    pub ticket: Ticket,
}

impl Waiter<'_> {
    pub async fn wait(self, receiver: Receiver) -> Result<Ids> {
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

    pub fn park(self, receiver: Receiver) -> Result<Ids> {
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
        link.queue().timed_out(Wait {
            key: &buffer.key,
            wanted: "IDs",
            time: buffer.settings().timeout,
            last_error: buffer.current_error(),
        })
    }
}

impl Drop for Waiter<'_> {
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
