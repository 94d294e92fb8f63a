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

/// A fact can have a number in it that keeps changing.
const MAX_REMEMBERED: usize = 100;

pub(super) struct Gate {
    allows_unsafe: bool,
    logged: Mutex<HashSet<String>>,
}

impl Gate {
    pub fn new(allows_unsafe: bool) -> Self {
        Self { allows_unsafe, logged: Mutex::default() }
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
            if self.is_news(finding) {
                let text = finding.to_string().replace(char::is_control, " ");
                tracing::warn!(target: "leaf_core::audit", store = %url, "{}: {text}", finding.safety());
            }
        }
        Ok(())
    }

    fn is_news(&self, finding: &Finding) -> bool {
        let mut logged = self.logged.lock().unwrap_or_else(PoisonError::into_inner);
        if logged.len() >= MAX_REMEMBERED {
            logged.clear();
        }
        logged.insert(finding.fact().to_owned())
    }
}
