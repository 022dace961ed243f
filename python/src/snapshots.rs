//! Snapshot tests, one case at a time.

use std::path::{Path, PathBuf};

use pyo3::prelude::*;
use tensor_rewrite::Suite;
use tensor_rewrite::verify::{self, Status};

use crate::error::detached;
use crate::optimizer::Optimizer;

#[pyclass(frozen, module = "tensor_rewrite._native")]
pub struct Case(verify::Case);

#[pymethods]
impl Case {
    #[staticmethod]
    fn find(py: Python, folder: PathBuf) -> PyResult<Vec<Self>> {
        let suite = detached(py, || Suite::find(folder))?;
        Ok(suite.cases().iter().cloned().map(Self).collect())
    }

    /// Its name, its model and its snapshot.
    fn paths(&self) -> (&Path, &Path, &Path) {
        (self.0.name(), self.0.path(), self.0.snapshot())
    }

    /// Any remark, why it has not passed, and any difference. A broken case raises its error.
    fn run(
        &self,
        py: Python,
        optimizer: &Optimizer,
        cost: Option<&Bound<PyAny>>,
        update: bool,
        record_refusal: bool,
    ) -> PyResult<(Option<String>, Option<String>, Option<String>)> {
        let case = self.0.clone().update(update).record_refusal(record_refusal);
        optimizer.run(py, cost, |optimizer| {
            let outcome = case.run(optimizer)?;
            let failure = match outcome.error {
                Some(error) if outcome.status == Status::Broken => return Err(error),
                error => error.map(|error| error.to_string()),
            };
            Ok((outcome.remark, failure, outcome.diff))
        })
    }
}
