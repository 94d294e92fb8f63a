use leaf_any::{Allocator, Key};
use leaf_numbers::{Secret, Series};
use pyo3::prelude::*;

use crate::{
    call::{Call, Pending},
    engine::Engine,
    errors::raise,
    lazy::Lazy,
    logging,
    options::GivenOptions,
};

#[pyclass(frozen, subclass, module = "leaf_ids._native")]
pub(crate) struct Numbers {
    numbers: Lazy<leaf_numbers::Numbers>,
    series: Series,
}

/// The arguments of `Allocator.numbers`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct GivenSeries {
    name: String,
    pattern: String,
    restart: String,
    time_zone: String,
    secret: Option<String>,
    create: bool,
    options: GivenOptions,
}

impl GivenSeries {
    fn build(self) -> leaf_any::Result<Series> {
        let mut series = Series::builder(self.name, self.pattern)
            .restart(self.restart.parse()?)
            .time_zone(self.time_zone);
        if let Some(secret) = self.secret {
            series = series.secret(Secret::new(secret)?);
        }
        if let Some(policy) = self.options.policy()? {
            series = series.policy(policy);
        }
        series.build()
    }
}

#[pymethods]
impl Numbers {
    #[new]
    fn new(engine: Py<Engine>, series: GivenSeries) -> PyResult<Self> {
        let may_create = series.create;
        let series = series.build().map_err(raise)?;
        let to_open = series.clone();
        let numbers =
            Lazy::new(engine, move |allocator| open(allocator, to_open.clone(), may_create));
        Ok(Self { numbers, series })
    }

    /// Issue the next number of the series, or of one tenant, who counts by itself.
    #[pyo3(signature = (tenant=None))]
    fn next(&self, py: Python<'_>, tenant: Option<String>) -> PyResult<String> {
        match self.try_next(py, tenant.as_deref())? {
            Some(number) => Ok(number),
            None => Ok(self.next_many(py, 1, tenant)?.concat()),
        }
    }

    /// Issue the next number, or return None if next() would wait.
    #[pyo3(signature = (tenant=None))]
    fn try_next(&self, py: Python<'_>, tenant: Option<&str>) -> PyResult<Option<String>> {
        logging::deliver(py)?;
        self.numbers
            .if_open()
            .and_then(|numbers| numbers.try_next(tenant))
            .transpose()
            .map_err(raise)
    }

    /// Issue from 1 to a million numbers, all of one period.
    #[pyo3(signature = (count, tenant=None))]
    fn next_many(
        &self,
        py: Python<'_>,
        count: u64,
        tenant: Option<String>,
    ) -> PyResult<Vec<String>> {
        self.draw(py, count, tenant)?.wait(py)
    }

    fn _start_next(&self, py: Python<'_>, tenant: Option<String>) -> PyResult<Pending> {
        self.draw(py, 1, tenant).map(Pending::from)
    }

    fn _parse(
        &self,
        text: &str,
        tenant: Option<&str>,
    ) -> PyResult<(String, String, Option<String>, i64)> {
        let parsed = match tenant {
            Some(tenant) => self.series.parse_for(tenant, text),
            None => self.series.parse(text),
        };
        let parsed = parsed.map_err(raise)?;
        let period = parsed.period().map(str::to_owned);
        Ok((parsed.text().to_owned(), parsed.key().to_string(), period, parsed.counter()))
    }
}

impl Numbers {
    fn draw(
        &self,
        py: Python<'_>,
        count: u64,
        tenant: Option<String>,
    ) -> PyResult<Call<Vec<String>>> {
        self.numbers.start(py, move |numbers, _| async move {
            match tenant {
                Some(tenant) => numbers.next_many_for(&tenant, count).await,
                None => numbers.next_many(count).await,
            }
        })
    }
}

/// It tries until the timeout, since it is part of a caller's first draw.
async fn open(
    allocator: Allocator,
    series: Series,
    may_create: bool,
) -> leaf_any::Result<leaf_numbers::Numbers> {
    let key = Key::new(series.name())?;
    let opener = allocator.clone();
    let try_once = move |_, _| {
        let (allocator, series) = (opener.clone(), series.clone());
        async move {
            if may_create {
                leaf_numbers::Numbers::open_or_create(&allocator, &series).await
            } else {
                leaf_numbers::Numbers::open(&allocator, &series).await
            }
        }
    };
    allocator.retrying(&key, try_once).await
}
