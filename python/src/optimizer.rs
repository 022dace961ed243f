//! The optimizer, its settings and its report.

use pyo3::prelude::*;

use crate::error::{count, detached};
use crate::graph::Graph;
use crate::json;
use crate::rules::Rules;
use crate::run::{Threads, interruptible};
use crate::tensor::{Named, Tensor, dtype_named, unwrapped};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    target: Option<String>,
    skip: Vec<String>,
    exact: bool,
    partial: bool,
    opset: Option<i64>,
    dtype: Option<String>,
    samples: Named,
    effort: i128,
    explain: Option<String>,
    dims: Vec<(String, i128)>,
    input_shapes: Vec<(String, Vec<i128>)>,
    values: Named,
    freeze: bool,
    keep: Vec<String>,
    start_from: Vec<String>,
}

/// Each run is given the cost function, which Python holds so that it can collect cycles.
#[pyclass(frozen, module = "tensor_rewrite._native")]
pub struct Optimizer(tensor_rewrite::Optimizer);

impl Optimizer {
    /// Does `work` with an optimizer that Ctrl-C stops, and whose costs are those of `cost`.
    pub fn run<T: Send>(
        &self,
        py: Python,
        cost: Option<&Bound<PyAny>>,
        work: impl FnOnce(&tensor_rewrite::Optimizer) -> tensor_rewrite::Result<T> + Send,
    ) -> PyResult<T> {
        let has_cost = cost.is_some();
        interruptible(py, Threads::One, cost, |caller| {
            let mut optimizer = self.0.clone().cancellation(&caller.token);
            if has_cost {
                let caller = caller.clone();
                optimizer = optimizer.cost_model(move |node, usual| caller.cost(node, usual));
            }
            work(&optimizer)
        })
    }
}

#[pymethods]
impl Optimizer {
    #[new]
    fn new(rules: &Rules, options: Options) -> PyResult<Self> {
        let mut optimizer = tensor_rewrite::Optimizer::new(&rules.0)
            .exact(options.exact)
            .partial(options.partial)
            .freeze(options.freeze)
            .effort(count("effort", options.effort)?);
        if let Some(name) = &options.target {
            optimizer = optimizer.target(name);
        }
        if let Some(opset) = options.opset {
            optimizer = optimizer.opset(opset);
        }
        if let Some(name) = &options.dtype {
            optimizer = optimizer.dtype(dtype_named(name)?);
        }
        if let Some(rule) = &options.explain {
            optimizer = optimizer.explain(rule);
        }
        for name in &options.skip {
            optimizer = optimizer.skip(name);
        }
        for (name, value) in unwrapped(options.samples) {
            optimizer = optimizer.sample(&name, value);
        }
        for (name, extent) in &options.dims {
            optimizer = optimizer.dim(name, count(name, *extent)?);
        }
        for (name, shape) in &options.input_shapes {
            let shape = shape.iter().map(|&extent| count(name, extent));
            optimizer = optimizer.input_shape(name, &shape.collect::<PyResult<Vec<_>>>()?);
        }
        for (name, value) in unwrapped(options.values) {
            optimizer = optimizer.value(&name, value);
        }
        for name in &options.keep {
            optimizer = optimizer.keep(name);
        }
        for name in &options.start_from {
            optimizer = optimizer.start_from(name);
        }
        Ok(Self(optimizer))
    }

    fn prepare(&self, py: Python, graph: &Graph) -> PyResult<Graph> {
        detached(py, || self.0.prepare(graph.0.clone())).map(Graph)
    }

    fn evaluate(&self, py: Python, graph: &Graph, inputs: Named) -> PyResult<Named> {
        let outputs = self.run(py, None, |own| own.evaluate(&graph.0, unwrapped(inputs)))?;
        let wrapped = outputs.into_iter().map(|(name, own)| (name, Tensor(own)));
        Ok(wrapped.collect())
    }

    fn optimize(
        &self,
        py: Python,
        graph: &Graph,
        cost: Option<&Bound<PyAny>>,
    ) -> PyResult<(Graph, Report)> {
        let (graph, report) = self.run(py, cost, |own| own.optimize(graph.0.clone()))?;
        Ok((Graph(graph), Report(report)))
    }

    /// The JSON and the line.
    fn verify(
        &self,
        py: Python,
        original: &Graph,
        result: &Graph,
        report: &Report,
        inputs: Option<Named>,
        cost: Option<&Bound<PyAny>>,
    ) -> PyResult<(String, String)> {
        let (original, result, report) = (&original.0, &result.0, &report.0);
        self.run(py, cost, |own| {
            let verification = match inputs {
                Some(inputs) => own.verify_with(original, result, report, unwrapped(inputs))?,
                None => own.verify(original, result, report)?,
            };
            Ok((json(&verification)?, verification.to_string()))
        })
    }
}

#[pyclass(frozen, module = "tensor_rewrite._native")]
pub struct Report(tensor_rewrite::Report);

#[pymethods]
impl Report {
    fn summary(&self) -> String {
        self.0.to_string()
    }

    fn to_json(&self, py: Python) -> PyResult<String> {
        detached(py, || json(&self.0))
    }

    fn to_html(&self, py: Python, title: &str) -> String {
        py.detach(|| self.0.to_html(title))
    }
}
