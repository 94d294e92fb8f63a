use std::time::Duration;

/// How long to pause after this many failures in a row.
///
/// The bound doubles from `first` up to `most`. The pause is a random half to whole of it, so
/// that clients who failed together do not return together.
pub fn backoff(failures: u32, first: Duration, most: Duration) -> Duration {
    let bound = first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(most);
    bound / 1024 * fastrand::u32(512..=1024)
}
