use std::{
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;

/// A call that finishes as a task if its caller leaves, because the driver's futures must not be
/// dropped half-way. Spawning every call would do too, but costs a wake-up each way.
pub(crate) struct Uncancellable<T: Send + 'static>(Option<BoxFuture<'static, T>>);

impl<T: Send> Uncancellable<T> {
    pub fn new(call: impl Future<Output = T> + Send + 'static) -> Self {
        Self(Some(Box::pin(call)))
    }
}

impl<T: Send> Future for Uncancellable<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        // Taken out, so that a call that ends or panics is not left to be spawned.
        let Some(mut call) = self.0.take() else { return Poll::Pending };
        let progress = call.as_mut().poll(context);
        self.0 = progress.is_pending().then_some(call);
        progress
    }
}

impl<T: Send> Drop for Uncancellable<T> {
    fn drop(&mut self) {
        if let (Some(call), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            runtime.spawn(call);
        }
    }
}
