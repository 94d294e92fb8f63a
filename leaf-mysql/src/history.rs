//! What MySQL and MariaDB show of their history.
//!
//! A table's creation time would show a restore, but `OPTIMIZE` changes it too, and it is slow to
//! read. So the counters have a *seal* beside them: a table with one `FLOAT` of seven digits, which
//! the mark repeats. The server writes a `FLOAT` as text with six digits, so a dump breaks the seal.
//! Maintenance and replication copy the number as it is.

use leaf_sql::{Answer, MarkDialect, Renewal, Replication, SIGNAL_LIMIT, Table};

use crate::audit;

/// MySQL's limit on a name, less the seal's affixes.
const MAX_STEM_CHARS: usize = 58;

pub(crate) struct Seals;

impl MarkDialect for Seals {
    fn data_signal(&self, table: &Table) -> String {
        format!("(SELECT CAST(seal AS SIGNED) FROM {} WHERE id = 1)", seal_table(table))
    }

    fn joined_data_signal(&self, table: &Table) -> (String, String) {
        let joined = format!(" JOIN {} AS leaf_seal ON leaf_seal.id = 1", seal_table(table));
        (joined, "CAST(leaf_seal.seal AS SIGNED)".to_owned())
    }

    /// As [`server_number`]. MySQL runs the first comment, and MariaDB the second.
    fn server_signal(&self) -> &'static str {
        "(MOD(0 /*!50700 + CAST(CONV(LEFT(@@server_uuid, 8), 16, 10) AS SIGNED) */ \
         /*M! + @@server_id */, 999999999) + 1)"
    }

    /// The heirs are known by their own numbers, which no restored backup has.
    fn arrival(&self) -> &'static str {
        "'promoted'"
    }

    fn leading_number(&self, column: &str) -> String {
        format!("COALESCE(CAST(SUBSTRING_INDEX({column}, ' ', 1) AS SIGNED), 0)")
    }

    fn trial(&self) -> &'static str {
        "SELECT TRUE INTO @leaf_intact; "
    }

    fn replication(&self, answers: &[Answer], _server: i64) -> Replication {
        audit::replicas(answers)
    }

    fn data_schema(&self, table: &Table) -> Vec<String> {
        let seals = seal_table(table);
        vec![
            format!(
                "CREATE TABLE IF NOT EXISTS {seals} (id INT PRIMARY KEY, seal FLOAT NOT NULL) \
                 ENGINE = InnoDB"
            ),
            format!("INSERT IGNORE INTO {seals} VALUES (1, 0)"),
        ]
    }

    fn renewal(&self, table: &Table, renewal: &Renewal<'_>) -> String {
        let name = &table.name;
        let Renewal { is_mark, condition, has_data_signal, server, assign } = renewal;
        let new_seal = if *has_data_signal {
            // The last digit is never 0, which rounding would keep.
            let seal = fastrand::u32(100_000..1_000_000) * 10 + 3;
            format!(
                "UPDATE {} SET seal = {seal} WHERE id = 1 AND @leaf_intact; \
                 SELECT COALESCE({}, 0) INTO @leaf_seal",
                seal_table(table),
                self.data_signal(table)
            )
        } else {
            "SELECT 0 INTO @leaf_seal".to_owned()
        };
        let assignments = assign(&format!("@leaf_seal * {SIGNAL_LIMIT} + {server}"));
        format!(
            "START TRANSACTION; \
             SELECT COUNT(*) INTO @leaf_count FROM {name} WHERE {is_mark} FOR UPDATE; \
             SELECT COUNT(*) > 0 INTO @leaf_intact FROM {name} WHERE {is_mark} AND {condition}; \
             {new_seal}; \
             UPDATE {name} SET {assignments} WHERE {is_mark} AND @leaf_intact; \
             COMMIT"
        )
    }

    fn server_change(&self, from: i64, to: i64) -> String {
        format!(
            "another server has taken over, as when a replica that may have lacked writes is \
             promoted or a copy is started (the mark is of server {from}, and this is {to})"
        )
    }

    fn remedies(&self, table: &Table) -> [String; 2] {
        let seals = seal_table(table);
        [
            format!(
                "make {seals} as `leaf schema` does, and grant this user SELECT and UPDATE on it"
            ),
            "use a server that has server_uuid or server_id".to_owned(),
        ]
    }
}

/// A command that puts the guard's condition in `@leaf_intact`.
///
/// In the `UPDATE` itself the condition would lock the mark, and a statement-based replica would
/// work it out with its own signals.
pub(crate) fn note_if(is_intact: &str) -> String {
    format!("SELECT COUNT(*) INTO @leaf_intact {is_intact}")
}

/// The signal of the server with this UUID, or on MariaDB with this ID.
pub(crate) fn server_number(identity: &str) -> Option<i64> {
    let number = match identity.split_once('-') {
        Some((first_group, _)) => i64::from_str_radix(first_group, 16),
        None => identity.parse(),
    };
    Some(number.ok()? % (SIGNAL_LIMIT - 1) + 1)
}

/// A dump restores tables in the order of their names. The underscore puts the seal ahead of the
/// counters, so it is broken before they are back.
fn seal_table(table: &Table) -> String {
    let (schema, name) = table.name.split_at(table.name.find('.').map_or(0, |dot| dot + 1));
    let stem: String = name.trim_matches('`').chars().take(MAX_STEM_CHARS).collect();
    format!("{schema}`_{stem}_seal`")
}
