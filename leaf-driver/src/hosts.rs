use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use crate::TimeShare;

/// The hosts of one store, which are tried in turn.
///
/// ```
/// # use std::time::Duration;
/// # #[tokio::main] async fn main() {
/// let hosts = leaf_driver::Hosts::new(vec!["down", "up"]).unwrap();
/// let connect = async |host: &&'static str, _| if *host == "up" { Ok(*host) } else { Err("away") };
/// assert_eq!(hosts.connect(Duration::from_secs(3), connect, |_| false).await, Ok("up"));
/// # }
/// ```
#[derive(Debug)]
pub struct Hosts<H> {
    all: Vec<H>,
    /// The index of the host to try first.
    first: AtomicUsize,
}

impl<H> Hosts<H> {
    /// Gives `None` if there are no hosts.
    pub fn new(all: Vec<H>) -> Option<Self> {
        (!all.is_empty()).then(|| Self { all, first: AtomicUsize::new(0) })
    }

    /// Tries each host until one connects, starting with the one that last did. `connect` is told
    /// how much of `timeout` it may wait for a silent host. After a call that is cancelled, the
    /// next starts at the following host.
    ///
    /// # Errors
    /// The last error that `is_refusal` picks, since a host that refused us says more than one
    /// that is away. If there is none, the last error.
    pub async fn connect<'a, T, E, F>(
        &'a self,
        timeout: Duration,
        connect: impl Fn(&'a H, Duration) -> F,
        is_refusal: impl Fn(&E) -> bool,
    ) -> Result<T, E>
    where
        F: Future<Output = Result<T, E>>,
    {
        let patience = if self.all.len() > 1 { TimeShare::ONE_HOST.of(timeout) } else { timeout };
        let first = self.first.load(Relaxed);
        let mut index = first;
        let mut refusal: Option<E> = None;
        loop {
            let next = (index + 1) % self.all.len();
            self.first.store(next, Relaxed);
            let error = match connect(&self.all[index], patience).await {
                Ok(connection) => {
                    self.first.store(index, Relaxed);
                    return Ok(connection);
                }
                Err(error) if is_refusal(&error) => error,
                Err(error) => refusal.take().unwrap_or(error),
            };
            if next == first {
                return Err(error);
            }
            refusal = Some(error).filter(&is_refusal);
            index = next;
        }
    }

    /// Has the next [`connect`](Self::connect) start one host further on.
    pub(crate) fn move_on(&self) {
        self.first.store((self.first.load(Relaxed) + 1) % self.all.len(), Relaxed);
    }
}
