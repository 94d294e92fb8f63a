use std::{io::Write, path::PathBuf};

use leaf_any::{Allocator, ErrorKind, Policy};
use leaf_numbers::{Numbers, Restart, Secret, Series};
use serde_json::json;

use crate::{
    complaint,
    connect::Urls,
    values::{count_up_to, up_to},
};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
#[command(after_help = "LEAF_SECRET gives the secret itself, in place of a file.")]
pub struct Number {
    /// The series
    name: String,
    /// Such as 'ORD-{date:%Y%m%d}-{n:6}' or '{opaque:10}{check}'
    #[arg(long, allow_hyphen_values = true)]
    pattern: String,
    /// When the counter starts again: hour, day, month, year or never
    #[arg(long, value_name = "PERIOD", default_value_t)]
    restart: Restart,
    /// The time zone of the dates and the restarts, such as Asia/Shanghai
    #[arg(long, value_name = "ZONE", default_value = "UTC")]
    time_zone: String,
    /// The file with the secret of an {opaque} field
    #[arg(long, value_name = "PATH")]
    secret_file: Option<PathBuf>,
    /// Use this tenant's own counter
    #[arg(long)]
    tenant: Option<String>,
    /// How many numbers to print
    #[arg(short = 'n', long, default_value_t = 1, value_parser = count_up_to(1_000_000))]
    count: u64,
    /// Create the series, if the store does not have it
    #[arg(long)]
    create: bool,
    /// Make this period's next number at least this, as when taking over from another system
    #[arg(long, value_name = "N", value_parser = up_to(leaf_any::MAX_ID))]
    start: Option<i64>,
    /// Print what this number says, as JSON, and issue none. It needs no store
    #[arg(long, value_name = "NUMBER", conflicts_with_all = ["count", "create", "start"], allow_hyphen_values = true)]
    pub parse: Option<String>,
}

impl Number {
    pub async fn run(self, urls: &Urls, out: &mut impl Write) -> anyhow::Result<()> {
        let series = self.series()?;
        let tenant = self.tenant.as_deref();
        if let Some(text) = &self.parse {
            let number = match tenant {
                Some(tenant) => series.parse_for(tenant, text)?,
                None => series.parse(text)?,
            };
            let facts = json!({
                "number": number.text(),
                "key": number.key().as_str(),
                "period": number.period(),
                "counter": number.counter().to_string(),
            });
            return Ok(writeln!(out, "{facts}")?);
        }
        let allocator = Allocator::new(urls.connect().await?.store);
        let has_no_series = |error: leaf_any::Error| match error.kind() {
            ErrorKind::UnknownKey => anyhow::anyhow!("{error} with --create"),
            _ => error.into(),
        };
        if let Some(start) = self.start {
            if !self.create {
                Numbers::open(&allocator, &series).await.map_err(has_no_series)?;
            }
            Numbers::start_at(&allocator, &series, tenant, start).await?;
            if allocator.queue().history().await?.check().is_err() {
                complaint::say(&format!(
                    "the counter is at {start} or above; no number is issued until `leaf recover` is run"
                ));
                return Ok(());
            }
        }
        let numbers = if self.create {
            Numbers::open_or_create(&allocator, &series).await
        } else {
            Numbers::open(&allocator, &series).await
        };
        let numbers = numbers.map_err(has_no_series)?;
        let issued = match tenant {
            Some(tenant) => numbers.next_many_for(tenant, self.count).await?,
            None => numbers.next_many(self.count).await?,
        };
        Ok(issued.iter().try_for_each(|number| writeln!(out, "{number}"))?)
    }

    fn series(&self) -> leaf_any::Result<Series> {
        let series = Series::builder(&self.name, &self.pattern).restart(self.restart);
        // With no buffer, two runs continue each other.
        let series = series.time_zone(&self.time_zone).policy(Policy::on_demand(1));
        let has_variable =
            std::env::var_os("LEAF_SECRET").is_some() && self.pattern.contains("opaque");
        match (&self.secret_file, has_variable) {
            (Some(_), true) => {
                Err(leaf_any::Error::invalid("give LEAF_SECRET or --secret-file, not both"))
            }
            (Some(path), false) => series.secret(Secret::from_file(path)?).build(),
            (None, true) => series.secret(Secret::from_env("LEAF_SECRET")?).build(),
            (None, false) => series.build(),
        }
    }
}
