//! The one way in which this crate runs work in the background.
//!
//! A program may shut a runtime down while keys are still open, and tokio then drops its tasks
//! without a word. So every task says what is to become of its work in that case.

use futures_util::FutureExt;
use tokio::{runtime::Handle, task::coop::unconstrained};

pub(crate) trait Task: Send + 'static {
    fn run(&mut self) -> impl Future<Output = ()> + Send;

    /// The runtime has shut down before `run` ended, and perhaps before it began.
    fn abandon(&mut self);
}

/// A runtime that has shut down abandons the task within this call, so hold no lock that
/// [`Task::abandon`] takes.
pub(crate) fn spawn(runtime: &Handle, task: impl Task) {
    runtime.spawn(Running { task, is_finished: false }.run());
}

/// Tokio does not say, but a runtime that has shut down cancels a new task at once.
pub(crate) fn has_ended(runtime: &Handle) -> bool {
    matches!(unconstrained(runtime.spawn(async {})).now_or_never(), Some(Err(_)))
}

struct Running<T: Task> {
    task: T,
    is_finished: bool,
}

impl<T: Task> Running<T> {
    async fn run(mut self) {
        self.task.run().await;
        self.is_finished = true;
    }
}

impl<T: Task> Drop for Running<T> {
    fn drop(&mut self) {
        if !self.is_finished {
            self.task.abandon();
        }
    }
}
