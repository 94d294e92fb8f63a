use std::{collections::BTreeMap, ops::Range};

use tokio::sync::oneshot;

use crate::{Error, Ids, Result, ids};

/// What a caller needs.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Want {
    /// The key's first segment in the buffer.
    Open,
    /// This many IDs from the buffer.
    Ids(u64),
    /// One range of this size, straight from the store.
    Range(u64),
}

/// A place in the queue.
pub(crate) type Ticket = u64;

struct Waiter {
    want: Want,
    got: Ids,
    reply: oneshot::Sender<Result<Ids>>,
}

/// The callers that wait for the store, in order of arrival.
#[derive(Default)]
pub(super) struct Queue {
    waiters: BTreeMap<Ticket, Waiter>,
    last_ticket: Ticket,
    answered: Answers,
}

/// Replies to send once the lock is released, because waking a task runs foreign code.
#[derive(Default)]
pub(super) struct Answers(Vec<(oneshot::Sender<Result<Ids>>, Result<Ids>)>);

impl Answers {
    pub fn send(self) {
        for (reply, result) in self.0 {
            // A caller who has left leaves a gap.
            let _ = reply.send(result);
        }
    }
}

impl Queue {
    pub fn join(&mut self, want: Want, got: Ids) -> (Ticket, oneshot::Receiver<Result<Ids>>) {
        let (reply, receiver) = oneshot::channel();
        self.last_ticket += 1;
        self.waiters.insert(self.last_ticket, Waiter { want, got, reply });
        (self.last_ticket, receiver)
    }

    pub fn leave(&mut self, ticket: Ticket) {
        self.waiters.remove(&ticket);
    }

    pub fn first(&self) -> Option<(Ticket, Want)> {
        self.waiters.first_key_value().map(|(ticket, waiter)| (*ticket, waiter.want))
    }

    /// The IDs that the next segment must hold to serve everyone.
    pub fn demand(&self) -> u64 {
        let wanted = |waiter: &Waiter| match waiter.want {
            Want::Ids(count) => count,
            Want::Open | Want::Range(_) => 0,
        };
        self.waiters.values().map(wanted).fold(0, u64::saturating_add)
    }

    /// Serves those who wait on the buffer from the front of `segment`, and gives the rest back.
    pub fn serve(&mut self, mut segment: Range<i64>) -> Range<i64> {
        let served = self.waiters.extract_if(.., |_, waiter| match &mut waiter.want {
            Want::Open => true,
            Want::Range(_) => false,
            Want::Ids(missing) => {
                let part = ids::split_off(&mut segment, *missing);
                *missing -= ids::len(&part);
                waiter.got.push(part);
                *missing == 0
            }
        });
        self.answered.0.extend(served.map(|(_, waiter)| (waiter.reply, Ok(waiter.got))));
        segment
    }

    /// The total size of the first ranges that are wanted, and the last of their tickets. It has
    /// one range at least, and then as many as keep it within `most`.
    pub fn ranges_within(&self, most: u64) -> (u64, Ticket) {
        let (mut total, mut last) = (0, 0);
        for (ticket, waiter) in &self.waiters {
            match waiter.want {
                Want::Range(size) if total > 0 && total + size > most => break,
                Want::Range(size) => (total, last) = (total + size, *ticket),
                Want::Open | Want::Ids(_) => {}
            }
        }
        (total, last)
    }

    /// Splits `range` among those up to `last` who still want one.
    pub fn serve_ranges(&mut self, last: Ticket, mut range: Range<i64>) {
        let served = self.waiters.extract_if(..=last, |_, waiter| {
            let Want::Range(size) = waiter.want else { return false };
            waiter.got.push(ids::split_off(&mut range, size));
            true
        });
        self.answered.0.extend(served.map(|(_, waiter)| (waiter.reply, Ok(waiter.got))));
    }

    pub fn fail(&mut self, ticket: Ticket, error: Error) {
        if let Some(waiter) = self.waiters.remove(&ticket) {
            self.answered.0.push((waiter.reply, Err(error)));
        }
    }

    pub fn fail_all(&mut self, error: &Error) {
        let waiters = std::mem::take(&mut self.waiters).into_values();
        self.answered.0.extend(waiters.map(|waiter| (waiter.reply, Err(error.clone()))));
    }

    pub fn take_answers(&mut self) -> Answers {
        if self.waiters.is_empty() {
            // An emptied map keeps a node, which would double an idle key's memory.
            self.waiters = BTreeMap::new();
        }
        std::mem::take(&mut self.answered)
    }
}
