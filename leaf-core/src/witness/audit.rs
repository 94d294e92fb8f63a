//! What two stores survive together.

use super::member::Side;
use crate::backend::{Audit, Finding, Safety};

pub(super) fn of_pair(primary: &Audit, witness: &Audit) -> Audit {
    let survives =
        "IDs stay unique when either store loses writes, as long as the other keeps its own";
    let summary = match primary.safety().min(witness.safety()) {
        Safety::Safe => Finding::safe(format!("{survives}; they must share no backup or failover")),
        _ => Finding::at_risk(
            format!("{survives}, but neither is safe by itself"),
            "make one of them safe, or see that no power cut, restart or failover hits both",
        ),
    };
    let of_primary = primary.findings().iter();
    let of_witness = witness.findings().iter();
    Audit::new(format!("{}, with the witness {}", primary.server(), witness.server()))
        .with(summary)
        .with_all(of_primary.map(|finding| covered(finding, Side::Primary, witness.safety())))
        .with_all(of_witness.map(|finding| covered(finding, Side::Witness, primary.safety())))
}

/// A weakness of one store counts only as far as the other store has one too.
fn covered(finding: &Finding, side: Side, other: Safety) -> Finding {
    let fact = format!("in {side}: {}", finding.fact());
    let remedy = finding.remedy_beside_a_witness().or(finding.remedy()).unwrap_or_default();
    match finding.safety().min(other) {
        Safety::Safe if finding.safety() == Safety::Safe => Finding::safe(fact),
        Safety::Safe => Finding::safe(format!(
            "{fact} ({} by itself, but {} covers it)",
            finding.safety(),
            side.other()
        )),
        Safety::AtRisk => Finding::at_risk(fact, remedy),
        Safety::Unsafe => Finding::unsafe_because(fact, remedy),
    }
}

pub(super) fn in_a_pause(primary: Audit) -> Audit {
    primary.with(Finding::at_risk(
        "the witness is paused, so only the primary's own guard can notice that it was set back",
        "run `leaf witness resume` once the witness is back",
    ))
}
