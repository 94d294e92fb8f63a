use std::time::Duration;

use leaf_any::{Error, Options, Policy, Result};
use pyo3::prelude::*;

/// A `leaf_ids.Options`, with every name present. Times are in seconds.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct GivenOptions {
    policy: Option<String>,
    step: Option<u64>,
    headroom: Option<f64>,
    max_segment: Option<u64>,
    max_age: Option<f64>,
    timeout: Option<f64>,
    ceiling: Option<i64>,
    floor: Option<i64>,
}

impl GivenOptions {
    pub fn options(&self) -> Result<Options> {
        let mut options = Options::default();
        if let Some(policy) = self.policy()? {
            options = options.policy(policy);
        }
        if let Some(timeout) = self.timeout()? {
            options = options.timeout(timeout);
        }
        if let Some(ceiling) = self.ceiling {
            options = options.ceiling(ceiling);
        }
        if let Some(floor) = self.floor {
            options = options.floor(floor);
        }
        options.validate().map(|()| options)
    }

    pub fn timeout(&self) -> Result<Option<Duration>> {
        self.timeout.map(|seconds| time("timeout", seconds)).transpose()
    }

    /// `None` if no part of a policy is given.
    pub fn policy(&self) -> Result<Option<Policy>> {
        let mut policy = match (self.policy.as_deref(), self.step) {
            (None, None) => None,
            (name, step) => Some(Policy::named(name.unwrap_or("adaptive"), step)?),
        };
        if let Some(seconds) = self.headroom {
            policy = Some(policy.unwrap_or_default().headroom(time("headroom", seconds)?));
        }
        if let Some(most) = self.max_segment {
            policy = Some(policy.unwrap_or_default().max_segment(most));
        }
        if let Some(seconds) = self.max_age {
            policy = Some(policy.unwrap_or_default().max_age(time("max_age", seconds)?));
        }
        Ok(policy)
    }
}

fn time(name: &str, seconds: f64) -> Result<Duration> {
    Duration::try_from_secs_f64(seconds)
        .map_err(|_| Error::invalid(format!("{name} is a time in seconds, not {seconds}")))
}
