//! What a primary records of its witness, and how a process that has none is kept out.

use std::{fmt, time::Duration};

use super::stage::{Phase, Stage};
use crate::{
    Error, ErrorKind, Key, NewKey, Result,
    backend::{Change, Counter, SegmentStore},
    queue::StoreQueue,
    widths::none_if_not_allowed,
};

/// How long a process goes by what it last read of the record.
pub(crate) const CHECK_INTERVAL: Duration = Duration::from_secs(60);
/// Every key of the primary's record begins with this.
const PREFIX: &str = "~leaf/witness/";

/// Whether a primary has a witness, and whether that is in use.
///
/// ```
/// assert_eq!(leaf_core::backend::WitnessState::Paused.to_string(), "paused");
/// ```
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum WitnessState {
    /// The primary records no witness, so it serves any process.
    Optional,
    /// Only a process that has the witness reserves there.
    Required,
    /// Such a process reserves on the primary alone.
    Paused,
    /// Both stores are used again after a pause, but the witness may still be behind on some keys.
    Resuming,
}

impl WitnessState {
    /// Every state, for a metric.
    pub const ALL: [Self; 4] = [Self::Optional, Self::Required, Self::Paused, Self::Resuming];
}

impl fmt::Display for WitnessState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Optional => "optional",
            Self::Required => "required",
            Self::Paused => "paused",
            Self::Resuming => "resuming",
        })
    }
}

/// What a primary says of the witness that it requires.
///
/// ```
/// # use leaf_core::{*, backend::*};
/// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
/// let primary = MemoryStore::new();
/// WitnessedStore::new(primary.clone(), MemoryStore::new()).require_witness().await?;
/// let alone = StoreQueue::new(primary);
/// assert!(WitnessRecord::read(&alone).await?.is_some_and(|record| !record.is_paused()));
/// assert!(WitnessRecord::remove(&alone).await?);
/// assert_eq!(WitnessRecord::read(&alone).await?, None);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct WitnessRecord {
    is_paused: bool,
    place: Option<String>,
}

impl WitnessRecord {
    /// Reads the record of a primary, which is given by itself. `None` if it requires no witness.
    ///
    /// # Errors
    /// The store's failure.
    pub async fn read(primary: &StoreQueue) -> Result<Option<Self>> {
        let stage = read_stage(primary, &stage_key()?).await?;
        if stage.phase() == Phase::NoWitness {
            return Ok(None);
        }
        let witness = none_if_not_allowed(primary.get(&witness_key(stage)?).await)?;
        Ok(Some(Self::new(stage, witness)))
    }

    /// Lets any process reserve on this primary again, and says whether it had a witness.
    ///
    /// # Errors
    /// The store's failure.
    pub async fn remove(primary: &StoreQueue) -> Result<bool> {
        let key = stage_key()?;
        let stage = read_stage(primary, &key).await?;
        if stage.phase() != Phase::NoWitness {
            raise(primary, &key, stage.on_to(Phase::NoWitness)).await?;
        }
        Ok(stage.phase() != Phase::NoWitness)
    }

    /// Whether the key is one of those that hold the record.
    pub fn is_kept_in(key: &Key) -> bool {
        key.as_str().starts_with(PREFIX)
    }

    /// Whether the witness is paused.
    pub fn is_paused(&self) -> bool {
        self.is_paused
    }

    /// Where the witness was when it was recorded, if the primary's layout has descriptions.
    pub fn place(&self) -> Option<&str> {
        self.place.as_deref()
    }

    pub(super) fn new(stage: Stage, witness: Option<Counter>) -> Self {
        let place = witness.and_then(|witness| witness.description().map(str::to_owned));
        Self { is_paused: stage.phase() == Phase::Paused, place }
    }

    /// `fault` says what this process has in place of the witness.
    pub(super) fn refusal(&self, fault: &str) -> Error {
        let place = self.place().map(|place| format!(" at {place}")).unwrap_or_default();
        let message = format!(
            "the store requires its witness{place}, and this process has {fault}, so its IDs could \
             come again after a restore: give it that witness (--witness, a WitnessedStore, or \
             witness= in Python), or end the requirement with `leaf witness remove`"
        );
        Error::new(ErrorKind::UnsafeStore, message)
    }
}

/// Fails if the store, which is being used by itself, requires a witness. A pair shows no record.
pub(crate) async fn check_none_is_required(store: &dyn SegmentStore) -> Result<()> {
    let stage = stage_of(none_if_not_allowed(store.get(&stage_key()?).await)?);
    if stage.phase() == Phase::NoWitness {
        return Ok(());
    }
    let witness = none_if_not_allowed(store.get(&witness_key(stage)?).await)?;
    Err(WitnessRecord::new(stage, witness).refusal("none"))
}

/// For a recovery. A process that remembers a pause which the store has lost stays stopped until the
/// store's stage is the higher.
pub(crate) async fn move_past_a_loss(primary: &StoreQueue) -> Result<()> {
    let key = stage_key()?;
    let stage = read_stage(primary, &key).await?;
    if stage.past_a_loss() > stage {
        raise(primary, &key, stage.past_a_loss()).await?;
    }
    Ok(())
}

pub(super) fn stage_key() -> Result<Key> {
    Key::new(format!("{PREFIX}stage"))
}

/// Its counter is the digest of the witness's place, and its description is that place.
pub(super) fn witness_key(stage: Stage) -> Result<Key> {
    Key::new(format!("{PREFIX}{}/witness", stage.generation()))
}

/// Its counter is the number by which the witness knows this primary.
pub(super) fn primary_key(stage: Stage) -> Result<Key> {
    Key::new(format!("{PREFIX}{}/primary", stage.generation()))
}

/// In the witness, the copy of that primary's stage.
pub(super) fn copy_key(primary_number: i64) -> Result<Key> {
    Key::new(format!("~leaf/witness-of/{primary_number}"))
}

pub(super) async fn read_stage(store: &StoreQueue, key: &Key) -> Result<Stage> {
    none_if_not_allowed(store.get(key).await).map(stage_of)
}

fn stage_of(counter: Option<Counter>) -> Stage {
    counter.map_or(Stage::NONE, |counter| Stage(counter.next_id()))
}

/// It bypasses the guard, since it grants no ID.
pub(super) async fn raise(store: &StoreQueue, key: &Key, to: Stage) -> Result<()> {
    if !store.create(key, &NewKey::default().with_first_id(to.0).ignoring_history()).await? {
        store.update(key, &Change::default().with_next_id(to.0)).await?;
    }
    Ok(())
}

/// FNV-1a, as a counter that fits any column. It is stored, so it can never change.
pub(super) fn digest(place: Option<&str>) -> i64 {
    let mix = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(16_777_619);
    i64::from(place.unwrap_or_default().bytes().fold(2_166_136_261, mix) >> 2) + 1
}

/// Stores keep these numbers, so they must never change.
#[test]
fn a_digest_is_the_top_of_the_fnv_1a_hash() {
    assert_eq!(digest(Some("foobar")), (0xbf9c_f968 >> 2) + 1);
}
