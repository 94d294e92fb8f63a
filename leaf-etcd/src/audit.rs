use etcd_client::GetOptions;
use leaf_core::{
    ErrorKind, Result,
    backend::{Audit, Finding},
};
use leaf_driver::Reconnecting;

use crate::connection::{Etcd, prefix, run};

/// A history this long that was never compacted suggests that nothing will compact it.
const LONG_HISTORY: i64 = 10_000;

pub(crate) async fn audit(link: &Reconnecting<Etcd>) -> Result<Audit> {
    let name = &prefix(link.config());
    let read = |revision: i64| {
        run(link, move |mut client| async move {
            client.get(name.as_str(), Some(GetOptions::new().with_revision(revision))).await
        })
    };
    let revision = read(0).await?.header().map_or(0, |header| header.revision());
    let is_uncompacted = revision > LONG_HISTORY && read(1).await.is_ok();
    let history = is_uncompacted.then(|| {
        Finding::at_risk(
            format!("none of {revision} revisions is compacted, and a full quota stops all writes"),
            "start etcd with --auto-compaction-retention=1h",
        )
    });
    let (server, alarms) = match run(link, |mut client| async move { client.status().await }).await
    {
        Ok(status) => (format!("etcd {}", status.version()), status.errors().to_vec()),
        Err(error) if error.kind() == ErrorKind::Denied => ("etcd".to_owned(), Vec::new()),
        Err(error) => return Err(error),
    };
    let alarm = |text: String| {
        Finding::at_risk(format!("etcd reports {}", text.trim()), "see `etcdctl alarm list`")
    };
    Ok(Audit::new(server)
        .with(Finding::safe("a majority of the members syncs every write to its log"))
        .with_all(history)
        .with_all(alarms.into_iter().map(alarm)))
}
