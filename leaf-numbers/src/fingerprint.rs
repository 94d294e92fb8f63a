//! Keeps processes that disagree on a pattern, zone or secret from sharing a series.
//!
//! The first process creates the key `NAME#`, which only one can do, and then `NAME#FINGERPRINT`.
//! The fingerprint is in a key's name, because `leaf raise` changes a counter, and some layouts
//! store nothing else. Where there is a description, `NAME#` has it too, which covers a crash
//! between the two steps.
//!
//! A fingerprint is of the settings as they were spelt. Another spelling is recognised by that
//! description, or where there is none, by a second fingerprint of the canonical spelling.

use std::time::Duration;

use leaf_core::{
    Error, ErrorKind, Key, NewKey, Result,
    backend::{Counter, StoreQueue},
};

use crate::{Restart, pattern::Pattern, secret::hmac, series::Definition, zone::Zone};

/// How long the first process is given for its second step.
const LOOKS: u32 = 20;
const PAUSE: Duration = Duration::from_millis(100);

/// Whether some process has created the series.
pub(crate) async fn exists(store: &StoreQueue, series: &Definition) -> Result<bool> {
    Ok(store.get(&series.claim()?).await?.is_some())
}

pub(crate) async fn agree(store: &StoreQueue, series: &Definition, may_create: bool) -> Result<()> {
    let Definition { name, summary, .. } = series;
    let claim = series.claim()?;
    let approval = series.approval(summary)?;
    let canonical = series.approval(&series.canonical_summary())?;
    let description = format!("{} {summary}", series.fingerprint(summary));
    let new = NewKey::default().with_description(&description);
    let mut found: Option<String> = None;
    for _ in 0..LOOKS {
        if store.get(&approval).await?.is_some() || store.get(&canonical).await?.is_some() {
            return Ok(());
        }
        let is_ours = match store.get(&claim).await? {
            None if may_create => store.create(&claim, &new).await?,
            None => {
                let message = format!("the store has no series {name:?}: if it is new, create it");
                return Err(Error::new(ErrorKind::UnknownKey, message));
            }
            Some(claim) if claim.description() == Some(&description) => true,
            Some(claim) => match claim.description().and_then(|text| text.split_once(' ')) {
                Some((fingerprint, theirs))
                    if series.means(theirs) && series.fingerprint(theirs) == fingerprint =>
                {
                    return Ok(());
                }
                parts => {
                    found = parts.map(|(_fingerprint, theirs)| theirs.to_owned());
                    false
                }
            },
        };
        if is_ours {
            store.create(&approval, &new).await?;
            let is_described = |claim: Counter| claim.description().is_some();
            if canonical != approval && !store.get(&claim).await?.is_some_and(is_described) {
                store.create(&canonical, &new).await?;
            }
            return Ok(());
        }
        if found.is_some() {
            break;
        }
        tokio::time::sleep(PAUSE).await;
    }
    let difference = match found {
        Some(found) if series.means(&found) => "another secret".to_owned(),
        Some(found) => format!("{found:?} and not {summary:?}"),
        None => "another restart, time zone, pattern or secret".to_owned(),
    };
    Err(Error::invalid(format!(
        "the series {name:?} was created with {difference}, so numbers could repeat: use the same \
         settings, or if old and new numbers cannot be equal, create the key {canonical:?}"
    )))
}

impl Definition {
    /// Whether the settings in this summary give the same numbers as ours, the secret aside.
    pub fn means(&self, summary: &str) -> bool {
        let [restart, zone, pattern] = summary.splitn(3, ' ').collect::<Vec<&str>>()[..] else {
            return false;
        };
        let is_our_pattern = |pattern: Pattern| pattern.canonical() == self.pattern.canonical();
        restart.parse::<Restart>().is_ok_and(|restart| restart == self.restart)
            && Pattern::parse(pattern, self.restart).is_ok_and(is_our_pattern)
            && Zone::find(zone).is_ok_and(|zone| zone.keeps_time_with(&self.zone))
    }

    fn canonical_summary(&self) -> String {
        format!("{} {} {}", self.restart, self.zone.name(), self.pattern.canonical())
    }

    fn fingerprint(&self, summary: &str) -> String {
        let message = format!("leaf-numbers series {summary}");
        let digest = match &self.secret {
            Some(secret) => secret.derive(&message),
            None => hmac("", &message),
        };
        hex::encode(&digest[..8])
    }

    fn claim(&self) -> Result<Key> {
        Key::new(format!("{}#", self.name))
    }

    fn approval(&self, summary: &str) -> Result<Key> {
        Key::new(format!("{}#{}", self.name, self.fingerprint(summary)))
    }
}
