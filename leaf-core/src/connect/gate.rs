//! The decision whether a server may hold counters, which is made for every new connection.

use std::{
    collections::HashSet,
    sync::{Mutex, PoisonError},
};

use super::StoreUrl;
use crate::{
    Error, ErrorKind, Result,
    backend::{Audit, Finding, Safety},
};

/// The set of logged facts is bounded, because a fact can have a number in it that keeps changing.
const MAX_REMEMBERED: usize = 100;

tokio::task_local! {
    /// Set while the two stores of a pair connect, which happens before the pair exists.
    pub(crate) static IS_FOR_A_PAIR: ();
}

pub(super) struct Gate {
    allows_unsafe: bool,
    is_in_a_pair: bool,
    logged: Mutex<HashSet<String>>,
}

impl Gate {
    pub fn new(allows_unsafe: bool) -> Self {
        let is_in_a_pair = IS_FOR_A_PAIR.try_get().is_ok();
        Self { allows_unsafe, is_in_a_pair, logged: Mutex::default() }
    }

    pub fn admit(&self, url: &StoreUrl, audit: &Audit) -> Result<()> {
        let found = |safety: Safety| audit.findings().iter().filter(move |f| f.safety() == safety);
        if audit.safety() == Safety::Unsafe && !self.allows_unsafe {
            let reasons: Vec<String> = found(Safety::Unsafe).map(ToString::to_string).collect();
            let message = format!(
                "{url} can repeat IDs: {}; or accept that with leaf_allow_unsafe=true",
                reasons.join("; ")
            );
            return Err(Error::new(ErrorKind::UnsafeStore, message));
        }
        for finding in found(Safety::Unsafe).chain(found(Safety::AtRisk)) {
            let is_covered = self.is_in_a_pair && finding.remedy_beside_a_witness().is_some();
            if !is_covered && self.is_first_seen(finding) {
                let text = finding.to_string().replace(char::is_control, " ");
                tracing::warn!(target: "leaf_core::audit", store = %url, "{}: {text}", finding.safety());
            }
        }
        Ok(())
    }

    fn is_first_seen(&self, finding: &Finding) -> bool {
        let mut logged = self.logged.lock().unwrap_or_else(PoisonError::into_inner);
        if logged.len() >= MAX_REMEMBERED {
            logged.clear();
        }
        logged.insert(finding.fact().to_owned())
    }
}
