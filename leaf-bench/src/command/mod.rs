//! The `leaf-bench` command.

mod bare;
mod bare_batch;
mod log;
mod stores;

use std::{
    ffi::OsString,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{anyhow, ensure};
use clap::Parser;

use self::{log::say, stores::Lineup};
use crate::{Contender, Plan, Scenario};

/// Compares Leaf's stores and policies on this machine, and checks that no ID comes twice.
#[derive(Parser)]
#[command(name = "leaf-bench", version)]
struct Args {
    /// Measure briefly, in under a minute
    #[arg(long)]
    quick: bool,
    /// Measure your own server, in a table `leaf_bench`, and start none; can be repeated
    #[arg(long, value_name = "URL", conflicts_with = "backend")]
    store: Vec<String>,
    /// The servers to start [default: all but mariadb and valkey]
    #[arg(long, value_delimiter = ',', value_parser = stores::names())]
    backend: Vec<String>,
    /// Also measure each store with this witness: a backend's name, or your own server's URL
    #[arg(long, value_name = "BACKEND|URL")]
    witness: Option<String>,
    /// The scenarios to run [default: all but many-keys and contention]
    #[arg(long, value_delimiter = ',', value_parser = Scenario::ALL.map(Scenario::name))]
    scenario: Vec<String>,
    /// The numbers of clients that reserve at once [default: 1,4,16]
    #[arg(long, value_name = "N", value_delimiter = ',')]
    clients: Option<Vec<usize>>,
    /// The size of the many-keys scenario, which makes ten times as many keys [default: 20000]
    #[arg(long, value_name = "N")]
    keys: Option<usize>,
    /// The step of the fixed and on_demand policies [default: 10000]
    #[arg(long, value_name = "N")]
    step: Option<u64>,
    /// How long one measurement runs [default: 250ms]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
    /// How often each measurement is made [default: 3]
    #[arg(long, value_name = "N")]
    repeats: Option<u32>,
    /// Print JSON in place of the tables
    #[arg(long)]
    json: bool,
    /// Compare with an earlier run, whose --json output is in this file
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    baseline: Option<PathBuf>,
    /// Where to write the report
    #[arg(long, value_name = "FILE", default_value = "leaf-bench.html")]
    html: PathBuf,
    /// Also write each chart into this folder, as SVG
    #[arg(long, value_name = "FOLDER")]
    charts: Option<PathBuf>,
}

/// Runs the `leaf-bench` command with `extra` stores beside its own. The first of the `args` is
/// the program's name. Cancelling stops the servers and writes no report.
///
/// The status is 1 if an ID came twice or a store failed, and 2 for a mistake in the arguments.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let status = leaf_bench::command(["leaf-bench", "--repeats", "0"], Vec::new()).await;
/// assert_eq!(status, 2.into());
/// # Ok(()) }
/// ```
pub async fn command(
    args: impl IntoIterator<Item: Into<OsString> + Clone>,
    extra: Vec<Contender>,
) -> ExitCode {
    let args = match Args::try_parse_from(args) {
        Ok(args) => args,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { 2.into() } else { ExitCode::SUCCESS };
        }
    };
    let plan = args.plan();
    let (error, status) = match plan.validate() {
        Err(error) => (error.into(), 2),
        Ok(()) if args.keys.is_some() && !plan.scenarios.contains(&Scenario::ManyKeys) => {
            (anyhow!("--keys applies only to --scenario many-keys"), 2)
        }
        Ok(()) => match run(&args, &plan, extra).await {
            Ok(()) => return ExitCode::SUCCESS,
            Err(error) => (error, 1),
        },
    };
    say(&format!("leaf-bench: {error}"));
    status.into()
}

async fn run(args: &Args, plan: &Plan, extra: Vec<Contender>) -> anyhow::Result<()> {
    let unwritable = |path: &PathBuf, why: io::Error| anyhow!("cannot write {path:?}: {why}");
    // Found out now, and not after minutes of measuring.
    let baseline = args.baseline.as_deref().map(read_baseline).transpose()?;
    let page = fs::File::options().create(true).append(true).open(&args.html);
    page.map_err(|why| unwritable(&args.html, why))?;
    if let Some(folder) = &args.charts {
        fs::create_dir_all(folder).map_err(|why| unwritable(folder, why))?;
    }
    let mut lineup = match &args.store[..] {
        [] => Lineup::start(&args.backend).await?,
        urls => Lineup::given(urls)?,
    };
    if let Some(witness) = &args.witness {
        lineup.add_pairs(witness).await?;
    }
    let Lineup { contenders, not_started, servers: _servers } = lineup;
    let mut report = plan.run(contenders.into_iter().chain(extra)).await?;
    report.data.not_started = not_started;
    report.data.baseline = baseline;

    let text = if args.json { report.to_json() } else { report.to_string() };
    // A closed pipe must not cost the report.
    let _ = writeln!(io::stdout(), "{text}");
    fs::write(&args.html, report.to_html()).map_err(|why| unwritable(&args.html, why))?;
    if let Some(folder) = &args.charts {
        for (name, svg) in report.charts() {
            fs::write(folder.join(name), svg).map_err(|why| unwritable(folder, why))?;
        }
    }
    say(&format!("The report is in {}", args.html.display()));
    if let Some(store) = report.data.failed.first() {
        anyhow::bail!("{} failed: {}", store.name, store.why);
    }
    ensure!(report.is_complete(), "no store could be started");
    Ok(())
}

fn read_baseline(path: &Path) -> anyhow::Result<serde_json::Value> {
    let text = fs::read_to_string(path).map_err(|why| anyhow!("cannot read {path:?}: {why}"))?;
    let run = serde_json::from_str::<serde_json::Value>(text.trim_start_matches('\u{feff}')).ok();
    run.filter(|run| run["stores"].is_array())
        .ok_or_else(|| anyhow!("{path:?} is not the output of --json"))
}

impl Args {
    fn plan(&self) -> Plan {
        let mut plan = if self.quick { Plan::quick() } else { Plan::default() };
        if !self.scenario.is_empty() {
            let is_wanted =
                |scenario: &Scenario| self.scenario.iter().any(|name| name == scenario.name());
            plan = plan.scenarios(Scenario::ALL.into_iter().filter(is_wanted));
        }
        if let Some(clients) = self.clients.clone() {
            plan = plan.clients(clients);
        }
        let keys = self.keys.unwrap_or(plan.keys);
        let step = self.step.unwrap_or(plan.step);
        let duration = self.duration.unwrap_or(plan.duration);
        let repeats = self.repeats.unwrap_or(plan.repeats);
        plan.keys(keys).step(step).duration(duration).repeats(repeats).on_progress(say)
    }
}
