//! An open database, which is closed before the process forks and opened again on its next use.
//!
//! SQLite keeps one record of a file's locks for the whole process. A child inherits that record
//! but not the locks, so even a new connection of its own would write with no lock held.

use std::{
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use sqlx::{ConnectOptions, SqliteConnection, sqlite::SqliteConnectOptions};

const PAUSE: Duration = Duration::from_millis(1);

static ALL: Mutex<Vec<Weak<Slot>>> = Mutex::new(Vec::new());
static PERMITS: AtomicUsize = AtomicUsize::new(0);
static IS_FORKING: AtomicBool = AtomicBool::new(false);
static HAS_INHERITED_A_CONNECTION: AtomicBool = AtomicBool::new(false);

/// Empty while the connection is in use or closed.
type Slot = Mutex<Option<SqliteConnection>>;

#[derive(Default)]
pub(crate) struct Handle(Arc<Slot>);

/// A connection that is in use, which a fork waits for.
pub(crate) struct InUse<'a> {
    slot: &'a Slot,
    /// `None` only while it is dropped.
    pub connection: Option<SqliteConnection>,
    _permit: Permit,
}

/// The right to touch SQLite and the locks above.
struct Permit;

impl Handle {
    /// Opens the database if it is closed.
    pub async fn take(&self, options: &SqliteConnectOptions) -> sqlx::Result<InUse<'_>> {
        if HAS_INHERITED_A_CONNECTION.load(SeqCst) {
            let why =
                "this process was forked in the middle of a statement, so it cannot use SQLite";
            return Err(sqlx::Error::Configuration(why.into()));
        }
        #[cfg(unix)]
        forks::watch();
        let permit = loop {
            match Permit::try_new() {
                Some(permit) => break permit,
                None => tokio::time::sleep(PAUSE).await,
            }
        };
        let idle = lock(&self.0).take();
        let connection = match idle {
            Some(connection) => connection,
            None => options.connect().await?,
        };
        if Arc::weak_count(&self.0) == 0 {
            let mut all = lock(&ALL);
            all.retain(|slot| slot.strong_count() > 0);
            all.push(Arc::downgrade(&self.0));
        }
        Ok(InUse { slot: &self.0, connection: Some(connection), _permit: permit })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let _permit = loop {
            match Permit::try_new() {
                Some(permit) => break permit,
                None => thread::sleep(PAUSE),
            }
        };
        close(&self.0);
    }
}

impl Drop for InUse<'_> {
    fn drop(&mut self) {
        *lock(self.slot) = self.connection.take();
    }
}

impl Permit {
    fn try_new() -> Option<Self> {
        // Counted first, so that a fork either sees this or is seen.
        PERMITS.fetch_add(1, SeqCst);
        Some(Self).filter(|_| !IS_FORKING.load(SeqCst))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        PERMITS.fetch_sub(1, SeqCst);
    }
}

/// Closing moves the log into the main file. The driver leaves that to a thread of its own, which
/// the end of the process would cut short.
fn close(slot: &Slot) {
    if let Some(connection) = lock(slot).take() {
        let _ = pollster::block_on(sqlx::Connection::close(connection));
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(unix)]
mod forks {
    use std::{sync::Once, time::Instant};

    use super::*;

    /// A statement whose task is on the forking thread itself would never end.
    const PATIENCE: Duration = Duration::from_secs(2);

    static ALL_ARE_CLOSED: AtomicBool = AtomicBool::new(false);

    pub fn watch() {
        static ONCE: Once = Once::new();
        // SAFETY: the handlers never unwind, and the child's only stores to atomics.
        #[allow(unsafe_code, reason = "no crate offers a handler that runs before a fork")]
        ONCE.call_once(|| {
            _ = unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) }
        });
    }

    extern "C" fn before() {
        while IS_FORKING.swap(true, SeqCst) {
            thread::sleep(PAUSE);
        }
        let started = Instant::now();
        while PERMITS.load(SeqCst) > 0 {
            if started.elapsed() > PATIENCE {
                return ALL_ARE_CLOSED.store(false, SeqCst);
            }
            thread::sleep(PAUSE);
        }
        for slot in lock(&ALL).iter().filter_map(Weak::upgrade) {
            close(&slot);
        }
        ALL_ARE_CLOSED.store(true, SeqCst);
    }

    extern "C" fn in_parent() {
        IS_FORKING.store(false, SeqCst);
    }

    extern "C" fn in_child() {
        HAS_INHERITED_A_CONNECTION.fetch_or(!ALL_ARE_CLOSED.load(SeqCst), SeqCst);
        PERMITS.store(0, SeqCst);
        IS_FORKING.store(false, SeqCst);
    }
}
