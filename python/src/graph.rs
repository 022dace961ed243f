//! Models, and what can be told of one as it stands.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use tensor_rewrite::{Inspection, Plan};

use crate::error::detached;
use crate::json;
use crate::rules::Rules;

#[derive(FromPyObject)]
enum Model {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

#[pyclass(frozen, module = "tensor_rewrite._native")]
pub struct Graph(pub tensor_rewrite::Graph);

#[pymethods]
impl Graph {
    #[new]
    fn new(py: Python, model: Model, rules: &Rules) -> PyResult<Self> {
        let load = || match model {
            Model::Bytes(bytes) => tensor_rewrite::Graph::from_bytes(bytes, &rules.0),
            Model::Path(path) => tensor_rewrite::Graph::load(path, &rules.0),
        };
        detached(py, load).map(Self)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        detached(py, || self.0.save(path))
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        detached(py, || self.0.to_onnx())
    }

    fn text(&self, py: Python) -> String {
        py.detach(|| self.0.to_string())
    }

    /// The JSON, the table and the drawing.
    fn plan(
        &self,
        py: Python,
        rules: &Rules,
        target: Option<&str>,
    ) -> PyResult<(String, String, String)> {
        detached(py, || {
            let plan = Plan::new(&self.0, &rules.0, target)?;
            Ok((json(&plan)?, plan.to_string(), plan.to_svg()))
        })
    }

    /// The JSON and the screen.
    fn inspect(
        &self,
        py: Python,
        rules: &Rules,
        target: Option<&str>,
    ) -> PyResult<(String, String)> {
        detached(py, || {
            let inspection = Inspection::new(&self.0, &rules.0, target)?;
            Ok((json(&inspection)?, inspection.to_string()))
        })
    }
}
