//! The task that carries a buffer's needs to the store. It lives only while there are some.

use std::{
    ops::Range,
    panic::AssertUnwindSafe,
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::{FutureExt, future::select};
use tokio::runtime::Handle;

use crate::{
    Error, ErrorKind, Key, Result,
    backend::{Change, Counter, Request, SegmentStore, backoff},
    buffer::{Buffer, Need, RefillPermit},
    ids,
};

/// An attempt outlives a short caller's deadline, or a slow store could never fill the buffer.
const MIN_ATTEMPT_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_BACKOFF: Duration = Duration::from_millis(10);
const MAX_BACKOFF: Duration = Duration::from_millis(500);

/// Whatever owns a key's buffer.
pub(crate) trait Owner: AsRef<Buffer> + Send + Sync + 'static {}

impl<T: AsRef<Buffer> + Send + Sync + 'static> Owner for T {}

pub(crate) fn spawn<O: Owner>(
    owner: &Arc<O>,
    store: &Arc<dyn SegmentStore>,
    runtime: &Handle,
    permit: RefillPermit,
) {
    let buffer: &Buffer = (**owner).as_ref();
    let task = Task {
        shared: Arc::downgrade(owner),
        store: Arc::clone(store),
        key: buffer.key.clone(),
        ceiling: buffer.settings().ceiling,
        timeout: buffer.settings().timeout.max(MIN_ATTEMPT_TIMEOUT),
        finished: false,
    };
    runtime.spawn(async move {
        select(pin!(task.run()), permit.0).await;
    });
}

struct Task<O: Owner> {
    /// Weak, so that dropping the last handle ends the work.
    shared: Weak<O>,
    store: Arc<dyn SegmentStore>,
    key: Key,
    ceiling: i64,
    timeout: Duration,
    finished: bool,
}

impl<O: Owner> Task<O> {
    async fn run(mut self) {
        while let Some(need) =
            self.shared.upgrade().and_then(|shared| (*shared).as_ref().next_need())
        {
            let Err(error) = self.attempt(need).await else { continue };
            self.log_failure(&error);
            let failures =
                self.shared.upgrade().and_then(|shared| (*shared).as_ref().accept_failure(error));
            if let Some(failures) = failures {
                tokio::time::sleep(backoff(failures, FIRST_BACKOFF, MAX_BACKOFF)).await;
            }
        }
        self.finished = true;
    }

    async fn attempt(&self, need: Need) -> Result<()> {
        // A store that is always ready must not keep this thread from the callers' timers.
        tokio::task::coop::consume_budget().await;
        let owner = || self.shared.upgrade().ok_or_else(Error::no_runtime);
        let size = match need {
            Need::Read => {
                let counter = guarded(self.timeout, self.read()).await?;
                return (*owner()?).as_ref().accept_counter(&counter);
            }
            Need::Segment { size, .. } | Need::Range { size, .. } => size,
        };
        let request = Request::new(self.key.clone(), size).with_ceiling(self.ceiling);
        let reply = guarded(self.timeout, self.store.reserve(&request)).await?;
        let (range, step) = match reply.range() {
            None if reply.left() < size => {
                return (*owner()?).as_ref().accept_refusal(reply.left());
            }
            range => (check(&request, range.unwrap_or_default())?, reply.step()),
        };
        tracing::debug!(key = ?self.key, start = range.start, end = range.end, "reserved a range");
        if let Some(step @ ..1) = step {
            tracing::warn!(key = ?self.key, step, "ignoring a stored step below 1");
        }
        (*owner()?).as_ref().accept_range(need, range, step)
    }

    async fn read(&self) -> Result<Counter> {
        let counter = self.store.get(&self.key).await?;
        match counter.ok_or_else(|| Error::unknown_key(&self.key))? {
            // Some layouts start at 0, which is not an ID.
            counter if counter.next_id() == 0 => {
                self.store.update(&self.key, &Change::default().with_next_id(1)).await
            }
            counter => Ok(counter),
        }
    }

    fn log_failure(&self, error: &Error) {
        let key = &self.key;
        match error.kind() {
            ErrorKind::CounterMovedBack => tracing::error!(?key, %error, "sequence stopped"),
            // Routine for `sequence_or_create`, and anyone can send a server unknown names.
            ErrorKind::UnknownKey if !self.has_reserved() => tracing::debug!(?key, "unknown key"),
            _ => tracing::warn!(?key, %error, "reservation failed"),
        }
    }

    fn has_reserved(&self) -> bool {
        self.shared.upgrade().is_some_and(|shared| (*shared).as_ref().stats().reservations() > 0)
    }
}

impl<O: Owner> Drop for Task<O> {
    fn drop(&mut self) {
        if let (false, Some(shared)) = (self.finished, self.shared.upgrade()) {
            (*shared).as_ref().abandon_refill(&Error::no_runtime());
        }
    }
}

/// The cursor's soundness rests on these bounds, so a store is not trusted with them.
fn check(request: &Request, range: Range<i64>) -> Result<Range<i64>> {
    let (key, size) = (request.key(), request.size());
    if ids::len(&range) == size && range.end <= request.ceiling() + 1 {
        return Ok(range);
    }
    let message = format!(
        "the store answered a request for {size} IDs of key {key:?}, up to {}, with {range:?}: \
         this is a fault in the backend",
        request.ceiling()
    );
    Err(Error::new(ErrorKind::InvalidData, message))
}

/// Runs a store call, turning a hang or a panic into an error.
pub(crate) async fn guarded<T>(
    timeout: Duration,
    call: impl Future<Output = Result<T>>,
) -> Result<T> {
    match tokio::time::timeout(timeout, AssertUnwindSafe(call).catch_unwind()).await {
        Ok(Ok(result)) => result,
        Ok(Err(_panic)) => Err(Error::new(ErrorKind::Unavailable, "the store's code panicked")),
        Err(_elapsed) => Err(Error::new(
            ErrorKind::TimedOut,
            format!("the store did not answer within {timeout:?}: check that it is up"),
        )),
    }
}
