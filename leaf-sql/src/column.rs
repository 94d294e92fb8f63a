/// The largest number that a column of this type counts to exactly, or `None` if it is no
/// integer type.
pub(crate) fn largest_number(sql_type: &str) -> Option<i64> {
    let sql_type = sql_type.to_ascii_lowercase();
    let mut words = sql_type.split(['(', ',', ')', ' ']);
    let bits: u32 = match words.next()? {
        "tinyint" => 8,
        "smallint" => 16,
        "mediumint" => 24,
        "int" | "integer" => 32,
        "bigint" => 64,
        "decimal" | "numeric" => {
            let Some(digits) = words.next() else { return Some(i64::MAX) };
            words.next().filter(|scale| *scale == "0")?;
            return Some(10i64.checked_pow(digits.parse().ok()?).map_or(i64::MAX, |n| n - 1));
        }
        _ => return None,
    };
    let value_bits = if sql_type.contains("unsigned") { bits } else { bits - 1 };
    Some(i64::MAX >> 63u32.saturating_sub(value_bits))
}

#[test]
fn types_have_their_limits() {
    for (sql_type, largest) in [
        ("tinyint(4)", Some(127)),
        ("integer", Some(i32::MAX.into())),
        ("int(10) unsigned", Some(u32::MAX.into())),
        ("bigint unsigned", Some(i64::MAX)),
        ("numeric", Some(i64::MAX)),
        ("decimal(5,0)", Some(99_999)),
        ("numeric(20,0)", Some(i64::MAX)),
        ("numeric(20,2)", None),
        ("double precision", None),
        ("varchar(20)", None),
    ] {
        assert_eq!(largest_number(sql_type), largest, "{sql_type}");
    }
}
