//! The loop that takes each store through a plan's scenarios.

use leaf_core::{Result, backend::SegmentStore};

use crate::{
    Contender, Plan, Report, Scenario,
    report::data::{Absent, Measured},
    scenarios::{
        contention, ids, many_keys, outage, overhead, reservations,
        subject::{self, Subject},
        tail, waste,
    },
};

impl Plan {
    /// Measures the stores one after another, on a multi-thread tokio runtime. One that fails is
    /// named in the report. Cancelling leaves only advanced counters.
    ///
    /// # Errors
    /// `InvalidInput` for a setting out of range, and `InvalidData` if any ID came twice.
    pub async fn run(&self, contenders: impl IntoIterator<Item = Contender>) -> Result<Report> {
        self.validate()?;
        let contenders: Vec<Contender> = contenders.into_iter().collect();
        let total = contenders.len();
        let mut report = Report::new(self);
        for (index, contender) in contenders.into_iter().enumerate() {
            let name = contender.name.clone();
            let mut subject = Subject::new(contender, self);
            let result = measure(&mut subject, &format!("[{}/{total}] {name}", index + 1)).await;
            subject.checker.verdict(&name)?;
            match result {
                Ok(measured) => report.data.stores.push(measured),
                Err(error) => report.data.failed.push(Absent { name, why: error.to_string() }),
            }
        }
        Ok(report)
    }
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
