//! Keeps processes that disagree on a pattern, zone or secret from sharing a series.
//!
//! The first process creates the key `NAME#`, which only one can do, and then `NAME#FINGERPRINT`.
//! The fingerprint is in a key's name, because `leaf raise` changes a counter, and some layouts
//! store nothing else. Where there is a description, `NAME#` has it too, which covers a crash
//! between the two steps.

use std::time::Duration;

use leaf_core::{Error, ErrorKind, Key, NewKey, Result, backend::StoreQueue};

use crate::series::Definition;

/// How long the first process is given for its second step.
const LOOKS: u32 = 20;
const PAUSE: Duration = Duration::from_millis(100);

pub(crate) async fn agree(store: &StoreQueue, series: &Definition, may_create: bool) -> Result<()> {
    let Definition { name, fingerprint, summary, .. } = series;
    let claim = Key::new(format!("{name}#"))?;
    let approval = Key::new(format!("{name}#{fingerprint}"))?;
    let description = format!("{fingerprint} {summary}");
    let new = NewKey::default().with_description(&description);
    let mut found: Option<String> = None;
    for _ in 0..LOOKS {
        if store.get(&approval).await?.is_some() {
            return Ok(());
        }
        let is_ours = match store.get(&claim).await? {
            None if may_create => store.create(&claim, &new).await?,
            None => {
                let message = format!("the store has no series {name:?}: if it is new, create it");
                return Err(Error::new(ErrorKind::UnknownKey, message));
            }
            Some(claim) => {
                let parts = claim.description().and_then(|text| text.split_once(' '));
                found = parts.map(|(_fingerprint, summary)| summary.to_owned());
                claim.description() == Some(&description)
            }
        };
        if is_ours {
            return store.create(&approval, &new).await.map(drop);
        }
        if found.is_some() {
            break;
        }
        tokio::time::sleep(PAUSE).await;
    }
    let difference = match found {
        Some(found) if found == *summary => "another secret".to_owned(),
        Some(found) => format!("{found:?} and not {summary:?}"),
        None => "another restart, time zone, pattern or secret".to_owned(),
    };
    Err(Error::invalid(format!(
        "the series {name:?} was created with {difference}, so numbers could repeat: use the same \
         settings, or if old and new numbers cannot be equal, create the key {approval:?}"
    )))
}
