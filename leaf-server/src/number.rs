/// Reads a whole number as the service does in settings and requests: `1000000`, `1_000_000` or
/// `1e6`. A comma or a bare point gives `None`, since what it means depends on the country.
///
/// ```
/// use leaf_server::whole_number;
/// assert_eq!(["1_500_000", " 1.5E6"].map(whole_number), [Some(1_500_000); 2]);
/// assert_eq!(["1,000", "1.000", "1.25e1", "1e19", "_"].map(whole_number), [None; 5]);
/// ```
pub fn whole_number(text: &str) -> Option<i64> {
    let text = text.trim().replace('_', "");
    let Some((mantissa, exponent)) = text.split_once(['e', 'E']) else { return text.parse().ok() };
    // By digits, since a float would round a large ID.
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let fraction = fraction.trim_end_matches('0');
    let zeros = exponent.parse::<u32>().ok()?.checked_sub(fraction.len().try_into().ok()?)?;
    format!("{whole}{fraction}").parse::<i64>().ok()?.checked_mul(10_i64.checked_pow(zeros)?)
}
