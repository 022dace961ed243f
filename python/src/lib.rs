//! The native part of the Python package. Whatever can take long runs without the GIL.

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use tensor_rewrite::{Graph, Optimizer, Report};

/// The command's allocator, for the same reason: the optimizer makes many small values.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pyo3::import_exception!(tensor_rewrite, Error);

/// Runs `work` without the GIL, and raises its error as `tensor_rewrite.Error`.
fn detached<T: Send>(
    py: Python,
    work: impl FnOnce() -> tensor_rewrite::Result<T> + Send,
) -> PyResult<T> {
    py.detach(work).map_err(|error| {
        let (message, help) = (error.message().to_owned(), error.help().map(str::to_owned));
        let position = error.position().map(|at| (at.file, at.line, at.column));
        Error::new_err((error.to_string(), message, help, position))
    })
}

#[pyclass(frozen, module = "tensor_rewrite._native")]
struct Rules(tensor_rewrite::RuleSet);

#[pymethods]
impl Rules {
    #[new]
    fn new(py: Python, paths: Vec<PathBuf>, text: Option<&str>) -> PyResult<Self> {
        let mut builder = tensor_rewrite::RuleSet::builder();
        for path in paths {
            builder = builder.path(path);
        }
        if let Some(text) = text {
            builder = builder.text("<text>", text);
        }
        let rules = detached(py, || builder.build())?;
        for warning in rules.warnings() {
            py.import("warnings")?
                .call_method1("warn", (warning.to_string(),))?;
        }
        Ok(Self(rules))
    }
}

#[derive(FromPyObject)]
enum Model {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    target: Option<String>,
    skip: Vec<String>,
    exact: bool,
    partial: bool,
    opset: Option<i64>,
    dims: Vec<(String, i64)>,
    input_shapes: Vec<(String, Vec<i64>)>,
    effort: i64,
    explain: Option<String>,
}

impl Options {
    fn optimizer(&self, rules: &Rules) -> tensor_rewrite::Result<Optimizer> {
        let mut optimizer = Optimizer::new(&rules.0)
            .exact(self.exact)
            .partial(self.partial)
            .effort(count("effort", self.effort)?);
        if let Some(name) = &self.target {
            optimizer = optimizer.target(name);
        }
        if let Some(opset) = self.opset {
            optimizer = optimizer.opset(opset);
        }
        if let Some(rule) = &self.explain {
            optimizer = optimizer.explain(rule);
        }
        for name in &self.skip {
            optimizer = optimizer.skip(name);
        }
        for (name, extent) in &self.dims {
            optimizer = optimizer.dim(name, count(name, *extent)?);
        }
        for (name, shape) in &self.input_shapes {
            let shape = shape.iter().map(|&extent| count(name, extent));
            optimizer = optimizer.input_shape(name, &shape.collect::<Result<Vec<_>, _>>()?);
        }
        Ok(optimizer)
    }
}

/// Other tools take -1 for a dynamic extent, so a negative number deserves a message.
fn count(name: &str, number: i64) -> tensor_rewrite::Result<usize> {
    usize::try_from(number)
        .map_err(|_| tensor_rewrite::Error::new(format!("`{name}` cannot be {number}")))
}

#[pyclass(frozen, module = "tensor_rewrite._native")]
struct Optimized {
    graph: Graph,
    report: Report,
}

#[pymethods]
impl Optimized {
    #[new]
    fn new(py: Python, model: Model, rules: &Rules, options: Options) -> PyResult<Self> {
        detached(py, || {
            let graph = match model {
                Model::Bytes(bytes) => Graph::from_bytes(bytes, &rules.0)?,
                Model::Path(path) => Graph::load(path, &rules.0)?,
            };
            let (graph, report) = options.optimizer(rules)?.optimize(graph)?;
            Ok(Self { graph, report })
        })
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        detached(py, || self.graph.save(path))
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        detached(py, || self.graph.to_onnx())
    }

    fn text(&self, py: Python) -> String {
        py.detach(|| self.graph.to_string())
    }

    fn summary(&self) -> String {
        self.report.to_string()
    }

    fn report(&self, py: Python) -> PyResult<String> {
        py.detach(|| serde_json::to_string(&self.report))
            .map_err(|error| PyValueError::new_err(error.to_string()))
    }
}

/// Runs `rewrite` with these arguments, the program's name first, and gives its exit status.
#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| tensor_rewrite::cli::main(arguments))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Optimized, Rules, main};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
