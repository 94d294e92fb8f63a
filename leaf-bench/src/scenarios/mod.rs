//! The measurements, and the loop that takes each store through them.

pub mod contention;
pub mod ids;
pub mod many_keys;
mod open_loop;
pub mod outage;
pub mod overhead;
pub mod reservations;
mod subject;
pub mod tail;
pub mod waste;

use leaf_core::{Result, backend::SegmentStore};

use self::subject::Subject;
use crate::{
    Contender, Plan, Report, Scenario,
    report::{Absent, Measured},
};

/// The IDs a second that the tail and outage scenarios ask for.
pub const RATE: u32 = 100_000;

pub async fn run(plan: &Plan, contenders: Vec<Contender>) -> Result<Report> {
    let (mut report, total) = (Report::new(plan), contenders.len());
    for (index, contender) in contenders.into_iter().enumerate() {
        let mut subject = Subject::new(contender, plan);
        let label = format!("[{}/{total}] {}", index + 1, subject.contender.name);
        let result = measure(&mut subject, &label).await;
        subject.checker.verdict(&subject.contender.name)?;
        match result {
            Ok(measured) => report.data.stores.push(measured),
            Err(error) => {
                report
                    .data
                    .failed
                    .push(Absent { name: subject.contender.name, why: error.to_string() });
            }
        }
    }
    Ok(report)
}

async fn measure(subject: &mut Subject<'_>, label: &str) -> anyhow::Result<Measured> {
    let line = subject.direct().await?;
    // First, so that the audit has a table to look at.
    subject::key(&line, "shared").await?;
    let mut measured = Measured::new(&subject.contender.name, &line.audit().await?);
    measured.uses_proxy = subject.try_proxy().await;
    for scenario in &subject.plan.scenarios {
        (subject.plan.progress)(&format!("{label}: {}", scenario.name()));
        match scenario {
            Scenario::Reservations => {
                measured.reservations = reservations::run(subject).await?;
                measured.overhead = Some(overhead::run(subject).await?);
            }
            Scenario::Ids => measured.ids = ids::run(subject).await?,
            Scenario::Tail => measured.tail = tail::run(subject).await?,
            Scenario::Outage => measured.outage = outage::run(subject).await?,
            Scenario::Waste => measured.waste = waste::run(subject).await?,
            Scenario::Contention => measured.contention = contention::run(subject).await?,
            Scenario::ManyKeys => measured.many_keys = Some(many_keys::run(subject).await?),
        }
        subject.checker.verdict(&subject.contender.name)?;
    }
    measured.ids_checked = subject.checker.granted_count();
    Ok(measured)
}
