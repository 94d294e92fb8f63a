//! The future of [`Sequence::next_id`](super::Sequence::next_id).
//!
//! An `async fn` stores its state on every call, and an atomic add waits for earlier stores. This
//! future has next to no state until a call has to wait or yield.

use std::{
    ops::Range,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use super::{request::only_id, shared::Shared};
use crate::{Error, Result, buffer::Want};

/// The rest of a call that has to wait for the store, or to let a refill run.
pub(super) type Rest = Pin<Box<dyn Future<Output = Result<Range<i64>>> + Send + Sync>>;

pub(super) struct NextId<'a> {
    shared: &'a Arc<Shared>,
    rest: Option<Rest>,
}

impl<'a> NextId<'a> {
    /// Draws nothing until it is polled.
    #[inline]
    pub fn new(shared: &'a Arc<Shared>) -> Self {
        Self { shared, rest: None }
    }

    #[cold]
    fn poll_rest(&mut self, drawn: Option<i64>, context: &mut Context<'_>) -> Poll<Result<i64>> {
        let shared = self.shared;
        if let Some(id) = drawn.filter(|_| !shared.pass_checkpoint()) {
            return Poll::Ready(Ok(id));
        }
        let rest = self
            .rest
            .get_or_insert_with(|| yield_or_wait(shared, drawn.map_or(0..0, |id| id..id + 1)));
        rest.as_mut().poll(context).map_ok(|ids| ids.start)
    }
}

impl Future for NextId<'_> {
    type Output = Result<i64>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<i64>> {
        let buffer = &self.shared.buffer;
        let drawn = if self.rest.is_none() { buffer.take_one() } else { None };
        let result = match drawn {
            Some(id) if !buffer.reaches_checkpoint(id) => Ok(id),
            drawn => {
                let result = std::task::ready!(self.poll_rest(drawn, context));
                self.rest = None;
                result
            }
        };
        // It is `None` already. Saying so after the atomic add lets the compiler drop nothing.
        std::mem::forget(self.rest.take());
        Poll::Ready(result)
    }
}

/// Gives the IDs that were `drawn` once the refill has had a chance to run. If there are none,
/// it waits for one.
pub(super) fn yield_or_wait(shared: &Arc<Shared>, drawn: Range<i64>) -> Rest {
    let shared = Arc::clone(shared);
    Box::pin(async move {
        if drawn.is_empty() {
            return only_id(shared.request(Want::Ids(1)).await?).map(|id| id..id + 1);
        }
        // Tokio never preempts, so a loop of ready calls would starve the refill.
        tokio::task::yield_now().await;
        if shared.buffer.is_inherited() { Err(Error::forked()) } else { Ok(drawn) }
    })
}
