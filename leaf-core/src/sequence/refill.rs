//! The task that meets one buffer's needs, from when the first arises until there are no more.

use std::{
    pin::pin,
    sync::{Arc, Weak},
};

use futures_util::future::select;
use tokio::{sync::oneshot, time::sleep};

use super::{ranges_log::log_reservation, shared::Shared};
use crate::{
    Error, ErrorKind, Key, NewKey, Result,
    backend::Request,
    background::{self, Task},
    buffer::{Buffer, Need, Progress},
    queue::{Lane, StoreQueue, pause_after},
};

pub(super) fn start(shared: &Arc<Shared>) {
    shared.link.move_if_runtime_ended();
    let runtime = shared.link.runtime();
    let refill = Refill {
        shared: Arc::downgrade(shared),
        key: shared.buffer.key.clone(),
        queue: shared.link.queue().for_refill(runtime.clone(), shared.buffer.settings().timeout),
        buffer_is_gone: Some(shared.buffer.watch_refill()),
    };
    background::spawn(&runtime, refill);
}

struct Refill {
    /// Weak, so that a key which nobody holds any more is dropped together with its work.
    shared: Weak<Shared>,
    key: Key,
    queue: StoreQueue,
    buffer_is_gone: Option<oneshot::Receiver<()>>,
}

impl Task for Refill {
    async fn run(&mut self) {
        if let Some(buffer_is_gone) = self.buffer_is_gone.take() {
            select(pin!(self.meet_every_need()), buffer_is_gone).await;
        }
    }

    /// Those who wait are told, and ask again from a runtime of their own.
    fn abandon(&mut self) {
        self.with_buffer(|buffer| buffer.abandon_refill(&Error::no_runtime()));
    }
}

impl Refill {
    async fn meet_every_need(&mut self) {
        while let Some(need) = self.with_buffer(Buffer::next_need) {
            let outcome = match need {
                Need::Create(new) => self.create(&new).await,
                Need::Read => self.read().await,
                Need::FirstRange => self.reserve(Lane::Opening).await,
                Need::NextRange => self.reserve(Lane::Open).await,
            };
            if let Err(error) = outcome {
                self.with_buffer(|buffer| accept_failure(buffer, error));
            }
            match self.with_buffer(Buffer::progress) {
                None | Some(Progress::Done) => return,
                Some(Progress::NeedsMore) => self.queue.set_has_just_failed(false),
                Some(Progress::Retry { failures }) => {
                    self.queue.set_has_just_failed(true);
                    sleep(pause_after(failures)).await;
                }
            }
        }
    }

    async fn create(&self, new: &NewKey) -> Result<()> {
        self.queue.create(&self.key, new).await?;
        self.with_buffer(Buffer::accept_creation);
        Ok(())
    }

    async fn read(&self) -> Result<()> {
        let found = self.queue.get(&self.key).await?;
        let mut counter = found.ok_or_else(|| Error::unknown_key(&self.key))?;
        // Some layouts start at 0, which is not an ID. So it is reserved, and thrown away.
        if counter.next_id() == 0 {
            let zero = Request::new(self.key.clone(), 1).with_ceiling(0).after_reading(0);
            self.queue.reserve(zero).await?;
            counter = counter.with_next_id(1);
        }
        self.with_buffer(|buffer| buffer.accept_counter(&counter)).unwrap_or(Ok(()))
    }

    async fn reserve(&self, lane: Lane) -> Result<()> {
        let shared = Weak::clone(&self.shared);
        let plan = move || shared.upgrade()?.buffer.plan_reservation();
        let Some(answer) = self.queue.reserve_as_planned(&self.key, lane, plan).await? else {
            return Ok(());
        };
        log_reservation(&self.key, &answer);
        self.with_buffer(|buffer| buffer.accept_reservation(&answer)).unwrap_or(Ok(()))
    }

    /// `None` if the key is gone.
    fn with_buffer<T>(&self, action: impl FnOnce(&Buffer) -> T) -> Option<T> {
        self.shared.upgrade().map(|shared| action(&shared.buffer))
    }
}

fn accept_failure(buffer: &Buffer, error: Error) {
    let key = buffer.key.as_str();
    // The queue logs the store's failure once for all keys, and a key's own is logged once until
    // it recovers.
    let is_logged = error.blames_the_store() || buffer.current_error().is_some();
    match error.kind() {
        ErrorKind::CounterMovedBack if !error.is_history_change() => {
            tracing::error!(key, %error, "sequence stopped");
        }
        // This is routine for `sequence_or_create`, and anyone can send a server unknown names.
        ErrorKind::UnknownKey if !buffer.has_reserved() => tracing::debug!(key, "unknown key"),
        _ if is_logged => tracing::debug!(key, %error, "reservation failed"),
        _ => tracing::warn!(key, %error, "reservation failed"),
    }
    buffer.accept_failure(error);
}
