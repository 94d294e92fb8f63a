//! The native part of `leaf_ids`. Its Python classes, which have the docs, are built on these.
//! The manual for Python is `leaf-python/README.md` in the repository.
#![cfg(feature = "python")]

mod call;
mod engine;
mod errors;
mod lazy;
mod logging;
mod numbers;
mod options;
mod sequence;
mod snowflake;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    logging::start();
    module.add_class::<call::Pending>()?;
    module.add_class::<engine::Engine>()?;
    module.add_class::<numbers::Numbers>()?;
    module.add_class::<sequence::Sequence>()?;
    module.add_class::<snowflake::Snowflake>()
}
