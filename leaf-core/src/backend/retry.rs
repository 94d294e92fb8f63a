use std::time::Duration;

/// How long to pause after this many failures in a row.
///
/// The bound doubles from `first` up to `most`. The pause is a random half to whole of it, so
/// that clients who failed together do not return together.
///
/// ```
/// # use std::time::Duration;
/// let (first, most) = (Duration::from_millis(10), Duration::from_secs(1));
/// assert!(leaf_core::backend::backoff(3, first, most) <= first * 4);
/// ```
pub fn backoff(failures: u32, first: Duration, most: Duration) -> Duration {
    let bound = first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(most);
    bound / 1024 * fastrand::u32(512..=1024)
}
