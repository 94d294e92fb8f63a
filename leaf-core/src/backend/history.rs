use super::Finding;
use crate::{Error, Result};

/// Whether a store still has the history that its counters were written in.
///
/// A guarded store keeps a *mark* of that history, such as PostgreSQL's timeline. Once the server no
/// longer matches the mark, it may have lost reservations. Every reservation and creation then fails
/// with [`Error::history_changed`], until a [`Recovery`](crate::Recovery) has renewed the mark.
///
/// ```
/// # use leaf_core::backend::History;
/// assert!(History::Unguarded.check().is_ok());
/// let changed = History::Changed("a replica was promoted".to_owned());
/// assert!(changed.check().unwrap_err().is_history_change());
/// ```
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum History {
    /// The server matches the mark.
    Intact,
    /// The store has stopped. The text says what changed, and is the same until more does.
    Changed(String),
    /// The store could have a mark, but has none.
    Unmarked,
    /// The store cannot tell that it was set back, or its guard is turned off.
    Unguarded,
}

impl History {
    /// Checks that the store has not stopped.
    ///
    /// # Errors
    /// [`Error::history_changed`], if it has.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Changed(what) => Err(Error::history_changed(what)),
            _ => Ok(()),
        }
    }

    /// What an audit says of it.
    pub fn finding(&self) -> Option<Finding> {
        match self {
            Self::Intact => Some(Finding::safe("the server matches the store's mark of history")),
            Self::Changed(what) => Some(Finding::at_risk_without_a_witness(
                format!("the store has stopped, because {what}"),
                "run `leaf recover`",
            )),
            Self::Unmarked => Some(Finding::safe(
                "the store has no mark of history yet, so a restore or a failover would not stop \
                 it; Leaf's own layout gets one from the first write of a user who may insert, and \
                 any layout from `leaf recover --nothing-lost`",
            )),
            Self::Unguarded => None,
        }
    }
}
