use std::time::Duration;

use leaf_core::{Error, Policy, Result};

/// The IDs a second that the tail and outage scenarios ask for.
pub(crate) const RATE: u32 = 100_000;

/// One part of the benchmark.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Scenario {
    /// Reservations a second and their latency, by clients and keys.
    Reservations,
    /// IDs a second, by policy and step.
    Ids,
    /// Latency of single IDs at a fixed rate, by policy and added delay.
    Tail,
    /// How long IDs keep coming with the store cut off, and how soon they return.
    Outage,
    /// IDs reserved but never issued, by policy.
    Waste,
    /// Bursts of cold keys, overload, and an outage under thousands of keys. It takes minutes and
    /// leaves many keys in the store, so it runs only when it is named.
    ///
    /// ```
    /// # use leaf_bench::{Contender, Plan, Scenario};
    /// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
    /// let plan = Plan::quick().scenarios([Scenario::ManyKeys]).keys(20).repeats(1);
    /// let report = plan.run([Contender::new("mine", leaf_core::MemoryStore::new())]).await?;
    /// assert!(report.is_complete());
    /// # Ok(()) }
    /// ```
    ManyKeys,
    /// 32 allocators on one key with a step of 20, which is the worst case for a witness. It too
    /// runs only when it is named, as [`ManyKeys`](Self::ManyKeys) is in its example.
    Contention,
}

impl Scenario {
    pub(crate) const ALL: [Self; 7] = [
        Self::Reservations,
        Self::Ids,
        Self::Tail,
        Self::Outage,
        Self::Waste,
        Self::ManyKeys,
        Self::Contention,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Reservations => "reservations",
            Self::Ids => "ids",
            Self::Tail => "tail",
            Self::Outage => "outage",
            Self::Waste => "waste",
            Self::ManyKeys => "many-keys",
            Self::Contention => "contention",
        }
    }
}

/// What to measure, and for how long. The default takes about 25 seconds a store.
///
/// ```
/// # use std::time::Duration;
/// # use leaf_bench::{Contender, Plan, Scenario};
/// # use leaf_core::MemoryStore;
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let plan = Plan::quick().scenarios([Scenario::Reservations]).clients([1, 2]);
/// let plan = plan.duration(Duration::from_millis(10)).repeats(1);
/// assert!(plan.run([Contender::new("mine", MemoryStore::new())]).await?.is_complete());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Plan {
    pub(crate) scenarios: Vec<Scenario>,
    pub(crate) clients: Vec<usize>,
    pub(crate) keys: usize,
    pub(crate) step: u64,
    pub(crate) duration: Duration,
    pub(crate) repeats: u32,
    pub(crate) progress: fn(&str),
}

impl Default for Plan {
    fn default() -> Self {
        Self {
            scenarios: Scenario::ALL
                .into_iter()
                .filter(|scenario| !matches!(scenario, Scenario::ManyKeys | Scenario::Contention))
                .collect(),
            clients: vec![1, 4, 16],
            keys: 20_000,
            step: 10_000,
            duration: Duration::from_millis(250),
            repeats: 3,
            progress: |_| {},
        }
    }
}

impl Plan {
    /// The same scenarios, briefly: about 7 seconds a store.
    pub fn quick() -> Self {
        Self::default().duration(Duration::from_millis(50)).repeats(2).keys(2000)
    }

    /// Runs only these.
    pub fn scenarios(self, scenarios: impl IntoIterator<Item = Scenario>) -> Self {
        Self { scenarios: scenarios.into_iter().collect(), ..self }
    }

    /// The numbers of clients that reserve at once, each from 1 to 256.
    pub fn clients(self, clients: impl IntoIterator<Item = usize>) -> Self {
        Self { clients: clients.into_iter().collect(), ..self }
    }

    /// The size of [`Scenario::ManyKeys`], which has an example, from 20 to 100,000. Its bursts
    /// have a tenth of this many keys, this many, and ten times as many.
    pub fn keys(self, keys: usize) -> Self {
        Self { keys, ..self }
    }

    /// The step of the `fixed` and `on_demand` policies, from 1 to 10 million.
    pub fn step(self, step: u64) -> Self {
        Self { step, ..self }
    }

    /// How long one measurement runs, from 10 ms to a minute.
    pub fn duration(self, duration: Duration) -> Self {
        Self { duration, ..self }
    }

    /// How often each measurement is made, from 1 to 100.
    pub fn repeats(self, repeats: u32) -> Self {
        Self { repeats, ..self }
    }

    /// Calls `progress` with a line before each scenario on each store.
    pub fn on_progress(self, progress: fn(&str)) -> Self {
        Self { progress, ..self }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let durations = Duration::from_millis(10)..=Duration::from_secs(60);
        let fault =
            if self.clients.is_empty() || self.clients.iter().any(|n| !(1..=256).contains(n)) {
                "the clients must be from 1 to 256"
            } else if !(20..=100_000).contains(&self.keys) {
                "the keys must be from 20 to 100000"
            } else if !(1..=10_000_000).contains(&self.step) {
                "the step must be from 1 to 10000000"
            } else if !durations.contains(&self.duration) {
                "the duration must be from 10ms to 1m"
            } else if !(1..=100).contains(&self.repeats) {
                "the repeats must be from 1 to 100"
            } else {
                return Ok(());
            };
        Err(Error::invalid(fault))
    }

    /// The three policies and their names.
    pub(crate) fn policies(&self) -> [(String, Policy); 3] {
        let [on_demand, fixed] = stepped_policies(self.step);
        [on_demand, fixed, ("adaptive".to_owned(), Policy::adaptive())]
    }
}

pub(crate) fn stepped_policies(step: u64) -> [(String, Policy); 2] {
    [
        (format!("on_demand({step})"), Policy::on_demand(step)),
        (format!("fixed({step})"), Policy::fixed(step)),
    ]
}
