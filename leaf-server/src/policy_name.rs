use leaf_core::{Policy, Result};
use serde::Deserialize;

/// A policy as flags and settings name it: `adaptive`, `fixed`, `on-demand` or `ordered`. With the feature
/// `clap` it is a `ValueEnum`.
///
/// ```
/// # use leaf_core::Policy;
/// # use leaf_server::PolicyName;
/// assert_eq!(PolicyName::Fixed.with_step(Some(500))?, Policy::fixed(500));
/// assert!(PolicyName::Fixed.with_step(None).is_err());
/// # Ok::<(), leaf_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum PolicyName {
    /// Prefetch early, and grow segments with the traffic.
    #[default]
    Adaptive,
    /// Prefetch one step when a tenth is left.
    Fixed,
    /// Reserve one step when a request finds none.
    OnDemand,
    /// Buffer nothing, so that IDs rise across all instances.
    Ordered,
}

impl PolicyName {
    /// The policy of this name. Without a step, the adaptive one uses the key's stored step.
    ///
    /// # Errors
    /// `InvalidInput` if `fixed` or `on-demand` has no step, or `ordered` has one.
    pub fn with_step(self, step: Option<u64>) -> Result<Policy> {
        let name = match self {
            Self::Adaptive => "adaptive",
            Self::Fixed => "fixed",
            Self::OnDemand => "on-demand",
            Self::Ordered => "ordered",
        };
        Policy::named(name, step)
    }
}
