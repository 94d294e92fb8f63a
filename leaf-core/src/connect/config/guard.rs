//! The options of the history guard.

use super::Config;
use crate::{
    Error, Result,
    backend::{Audit, Finding, Layout},
    connect::raw_options::RawOptions,
};

const FAILOVERS: &str = "leaf_failovers";

impl Config {
    /// Whether the store checks its [history](crate::backend::History). `leaf_allow_unsafe` turns
    /// that off.
    ///
    /// ```
    /// # use leaf_core::backend::Config;
    /// let config = Config::from_url("mine://db?leaf_failovers=lossless", &["leaf_failovers"])?;
    /// assert!(config.is_guarded() && config.marks_by_itself() && config.has_lossless_failovers());
    /// assert!(!Config::from_url("mine://db?leaf_allow_unsafe=true", &[])?.is_guarded());
    /// # Ok::<(), leaf_core::Error>(())
    /// ```
    pub fn is_guarded(&self) -> bool {
        !self.allows_unsafe
    }

    /// Whether the first write makes a mark. Another allocator's table gets one only on request.
    pub fn marks_by_itself(&self) -> bool {
        self.is_guarded() && self.layout == Layout::LeafAlloc
    }

    /// `leaf_failovers=lossless`, for a backend that lists it among its options: the user vouches
    /// that no failover loses a write, so none stops the store.
    pub fn has_lossless_failovers(&self) -> bool {
        self.options.text(FAILOVERS).is_some()
    }

    /// Rewords each [`Finding::at_risk_of_a_stop`] for a store whose options rule the stop out.
    pub fn fit_to_the_guard(&self, audit: &Audit) -> Audit {
        let fit = |finding: &Finding| match finding.remedy_for_a_stop() {
            Some(_) if self.has_lossless_failovers() => {
                Finding::safe(format!("{FAILOVERS}=lossless says that no failover loses a write"))
            }
            Some(remedy) if !self.marks_by_itself() => {
                Finding::at_risk_without_a_witness(finding.fact(), remedy)
            }
            _ => finding.clone(),
        };
        Audit::new(audit.server()).with_all(audit.findings().iter().map(fit))
    }
}

pub(super) fn check_failovers(options: &RawOptions) -> Result<()> {
    match options.text(FAILOVERS) {
        None | Some("lossless") => Ok(()),
        Some(other) => Err(Error::invalid(format!(
            "{FAILOVERS} can only be lossless, not {other:?}: leave it out if a failover can lose writes"
        ))),
    }
}
