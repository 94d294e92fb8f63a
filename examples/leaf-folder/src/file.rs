//! The stored format: a line for each key, of four fields with tabs between them. Neither a key
//! nor a description can hold a tab or a line break.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use leaf_core::{Error, ErrorKind, Key, Result, backend::Counter};

pub type Counters = BTreeMap<Key, Counter>;

/// Runs `change` under the lock, and answers once what it changed is on disk. It has a thread of
/// its own, so it finishes even if its caller is cancelled.
pub async fn transact<T: Send + 'static>(
    folder: &Path,
    change: impl FnOnce(&mut Counters) -> Result<T> + Send + 'static,
) -> Result<T> {
    let folder = folder.to_owned();
    let work = tokio::task::spawn_blocking(move || {
        let lock = File::create(folder.join("lock")).map_err(unavailable)?;
        lock.lock().map_err(unavailable)?;
        let before = load(&folder)?;
        let mut after = before.clone();
        let answer = change(&mut after)?;
        if after != before {
            save(&folder, &after).map_err(unavailable)?;
        }
        Ok(answer)
    });
    work.await.map_err(|error| unavailable(error.into()))?
}

fn load(folder: &Path) -> Result<Counters> {
    let text = match fs::read_to_string(folder.join("counters")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        text => text.map_err(unavailable)?,
    };
    let parse = |line: &str| {
        let [key, next_id, step, note] = line.split('\t').collect::<Vec<_>>()[..] else {
            return None;
        };
        let counter = Counter::new(Key::new(key).ok()?, next_id.parse().ok()?);
        let note = (!note.is_empty()).then(|| note.to_owned());
        Some((counter.key().clone(), counter.with_step(step.parse().ok()).with_description(note)))
    };
    let broken = |line| Error::new(ErrorKind::InvalidData, format!("{line:?} is not a counter"));
    text.lines().map(|line| parse(line).ok_or_else(|| broken(line))).collect()
}

/// A crash leaves the old file or the new one, never half of each.
fn save(folder: &Path, counters: &Counters) -> io::Result<()> {
    let line = |counter: &Counter| {
        let step = counter.step().unwrap_or(0);
        let note = counter.description().unwrap_or("");
        format!("{}\t{}\t{step}\t{note}\n", counter.key(), counter.next_id())
    };
    let mut draft = File::create(folder.join("draft"))?;
    draft.write_all(counters.values().map(line).collect::<String>().as_bytes())?;
    draft.sync_all()?;
    fs::rename(folder.join("draft"), folder.join("counters"))?;
    File::open(folder)?.sync_all()
}

fn unavailable(error: io::Error) -> Error {
    Error::new(ErrorKind::Unavailable, format!("cannot use the folder: {error}")).with_source(error)
}
