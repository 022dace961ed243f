//! Rule sets.

use std::path::PathBuf;

use pyo3::prelude::*;
use tensor_rewrite::RuleSet;

use crate::error::detached;
use crate::json;

#[pyclass(frozen, module = "tensor_rewrite._native")]
pub struct Rules(pub RuleSet);

#[pymethods]
impl Rules {
    #[new]
    fn new(py: Python, paths: Vec<PathBuf>, text: Option<&str>) -> PyResult<Self> {
        let mut builder = RuleSet::builder();
        for path in paths {
            builder = builder.path(path);
        }
        if let Some(text) = text {
            builder = builder.text("<text>", text);
        }
        detached(py, || builder.build()).map(Self)
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().iter().map(ToString::to_string).collect()
    }

    fn list_rules(&self, py: Python) -> PyResult<String> {
        detached(py, || json(&self.0.list_rules()))
    }

    fn list_targets(&self, py: Python) -> PyResult<String> {
        detached(py, || json(&self.0.list_targets()))
    }
}
