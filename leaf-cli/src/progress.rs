//! A line on standard error that shows how far a long command has come.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

const QUIET_START: Duration = Duration::from_secs(1);

/// It shows only on a terminal, and only once the work has proved slow. Dropping it clears it.
pub struct Progress(ProgressBar);

impl Progress {
    /// `verb` says what is done to keys, as in "Reading".
    pub fn new(verb: &'static str, total: Option<usize>) -> Self {
        let template = if total.is_some() {
            "{msg} keys: {pos} of {len} {wide_bar}"
        } else {
            "{msg} keys: {pos}"
        };
        Self::with_template(template, verb, total)
    }

    /// For work that does not say how far it is.
    pub fn waiting(what: &'static str) -> Self {
        Self::with_template("{msg}", what, None)
    }

    fn with_template(template: &str, verb: &'static str, total: Option<usize>) -> Self {
        let style =
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::with_draw_target(
            total.map(|total| total as u64),
            ProgressDrawTarget::hidden(),
        );
        let bar = bar.with_style(style).with_message(verb).with_finish(ProgressFinish::AndClear);
        let unless_finished = bar.downgrade();
        // On a timer, so that it also shows while the store does not answer.
        tokio::spawn(async move {
            tokio::time::sleep(QUIET_START).await;
            if let Some(bar) = unless_finished.upgrade() {
                bar.set_draw_target(ProgressDrawTarget::stderr());
                bar.tick();
            }
        });
        Self(bar)
    }

    pub fn add(&self, keys: usize) {
        self.0.inc(keys as u64);
    }

    /// Takes the line away while `print` writes to the same terminal.
    pub fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        self.0.suspend(print)
    }
}
