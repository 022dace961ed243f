//! A model together with the operators that it may use.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::OnceLock;

use bytes::Bytes;

use super::Block;
use super::listing::Listing;
use crate::cancellation::Cancellation;
use crate::error::{ErrorKind, OrKind, Result};
use crate::eval::{Evaluator, Tensors};
use crate::formats::{self, onnx, text};
use crate::inspect::Inspection;
use crate::ir::{self, Tensor};
use crate::ops::Registry;
use crate::optimizer::Optimizer;
use crate::plan::Plan;
use crate::report::Report;
use crate::rules::RuleSet;

/// A model. `Display` gives its graph text.
///
/// It knows the operators that the rule set which it was made with declares, so it can print,
/// save and evaluate them. Clones share their weights.
///
/// ```
/// use tensor_rewrite::{Graph, RuleSet, Tensor};
///
/// let rules = RuleSet::standard()?;
/// let graph = Graph::from_text("g.graph", "graph g(x: f32[2]) -> (y) { y = Relu(x); }", &rules)?;
/// let graph = Graph::from_bytes(graph.to_onnx()?, &rules)?;
/// let outputs = graph.evaluate([("x", Tensor::from(vec![-1f32, 2.0]))])?;
/// assert_eq!(*outputs["y"].values::<f32>()?, [0.0, 2.0]);
/// # Ok::<(), tensor_rewrite::Error>(())
/// ```
#[derive(Clone)]
pub struct Graph {
    pub(super) model: ir::Graph,
    registry: Registry,
    listing: OnceLock<Listing>,
}

impl Graph {
    pub(super) fn new(model: ir::Graph, registry: Registry) -> Self {
        Self {
            model,
            registry,
            listing: OnceLock::new(),
        }
    }

    /// Reads a `.onnx` or `.graph` file.
    ///
    /// Weights are mapped, not read, so nothing may write into their files while they are in use.
    /// [`save`](Self::save) does not: it replaces a file.
    pub fn load(path: impl AsRef<Path>, rules: &RuleSet) -> Result<Self> {
        let model = formats::load(path.as_ref(), rules.registry())?;
        Ok(Self::new(model, rules.registry().clone()))
    }

    /// Reads ONNX or graph text that has no data file beside it. The weights stay in `bytes`.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + 'static, rules: &RuleSet) -> Result<Self> {
        let model = formats::from_bytes("<bytes>", Bytes::from_owner(bytes), rules.registry())?;
        Ok(Self::new(model, rules.registry().clone()))
    }

    /// Reads graph text. `name` stands for it in messages.
    pub fn from_text(name: &str, text: &str, rules: &RuleSet) -> Result<Self> {
        let model = text::parse(name, text, None, rules.registry()).or_kind(ErrorKind::Model)?;
        Ok(Self::new(model, rules.registry().clone()))
    }

    /// Writes the format that the extension names, as `rewrite -o` does. If that fails or is
    /// interrupted, the files that were there stay whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        formats::save(&self.model, path.as_ref(), &self.registry).or_kind(ErrorKind::Unsupported)
    }

    /// The ONNX model with its weights inside, which must come to less than 2 GiB.
    /// Declared operators become local functions.
    pub fn to_onnx(&self) -> Result<Vec<u8>> {
        let model = onnx::with_functions(&self.model, &self.registry);
        (model.and_then(|model| onnx::encode(&model))).or_kind(ErrorKind::Unsupported)
    }

    /// The outputs for these inputs, both by name.
    ///
    /// Standard operators run on reference kernels, which are meant for checking. Their rounding
    /// does not depend on the processor, but the sign and the payload of a NaN may.
    pub fn evaluate(
        &self,
        inputs: impl IntoIterator<Item = (impl Into<String>, Tensor)>,
    ) -> Result<BTreeMap<String, Tensor>> {
        self.evaluate_until(inputs, &Cancellation::new())
    }

    /// [`evaluate`](Self::evaluate), which ends early if the token is cancelled.
    pub fn evaluate_until(
        &self,
        inputs: impl IntoIterator<Item = (impl Into<String>, Tensor)>,
        cancellation: &Cancellation,
    ) -> Result<BTreeMap<String, Tensor>> {
        let mut evaluator = Evaluator::new(&self.registry).until(cancellation);
        let outputs = cancellation.guard(|| evaluator.run(&self.model, by_name(inputs)))?;
        Ok(outputs.into_iter().collect())
    }

    /// The model's inputs, nodes and outputs.
    pub fn main(&self) -> &Block {
        &self.listing().main
    }

    /// The body of the model's local function that [`Node::op`](super::Node::op) names, if any.
    /// Its values have only their declared types.
    pub fn function(&self, op: &str) -> Option<&Block> {
        self.listing().functions.get(op)
    }

    fn listing(&self) -> &Listing {
        self.listing
            .get_or_init(|| Listing::new(&self.model, &self.registry))
    }
}

pub(super) fn by_name(inputs: impl IntoIterator<Item = (impl Into<String>, Tensor)>) -> Tensors {
    let inputs = inputs.into_iter().map(|(name, value)| (name.into(), value));
    inputs.collect()
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::print(&self.model, &self.registry))
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Optimizer {
    /// Gives the optimized graph, and an account of what changed.
    ///
    /// The result knows the operators of this optimizer's rules as well as those that `graph` knew.
    pub fn optimize(&self, graph: Graph) -> Result<(Graph, Report)> {
        let (model, report) = self.run(graph.model)?;
        let registry = graph.registry.joined(self.rules().registry());
        Ok((Graph::new(model, registry), report))
    }

    /// Only cuts the graph and fixes its sizes and values, as [`optimize`](Self::optimize) does
    /// first. That suits a graph which is to be planned, inspected or evaluated as it stands.
    ///
    /// ```
    /// use tensor_rewrite::{Graph, Optimizer, RuleSet};
    ///
    /// let rules = RuleSet::standard()?;
    /// let graph = Graph::from_text("g", "graph g(x: f32[n]) -> (y) { y = Neg(Neg(x)); }", &rules)?;
    /// let graph = Optimizer::new(&rules).dim("n", 4).prepare(graph)?;
    /// assert_eq!(graph.main().outputs()[0].ty().to_string(), "f32[4]");
    /// assert_eq!(graph.main().nodes().len(), 2);
    /// # Ok::<(), tensor_rewrite::Error>(())
    /// ```
    pub fn prepare(&self, mut graph: Graph) -> Result<Graph> {
        self.change_interface(&mut graph.model)?;
        Ok(Graph::new(graph.model, graph.registry))
    }

    /// [Evaluates](Graph::evaluate) what [`prepare`](Self::prepare) makes of a graph, and gives the
    /// outputs in their order.
    ///
    /// The inputs may be those of the whole graph: the ones that go are left out, and the new ones
    /// are computed unless they are given.
    ///
    /// ```
    /// use tensor_rewrite::{Graph, Optimizer, RuleSet, Tensor};
    ///
    /// let rules = RuleSet::standard()?;
    /// let text = "graph g(x: f32[], k: f32[]) -> (y) { hidden = Neg(x); y = Mul(hidden, k); }";
    /// let graph = Graph::from_text("g", text, &rules)?;
    /// let inputs = [("x", Tensor::from(2f32)), ("k", Tensor::from(3f32))];
    /// let outputs = Optimizer::new(&rules).keep("hidden").evaluate(&graph, inputs)?;
    /// assert_eq!(outputs, [("hidden".to_owned(), Tensor::from(-2f32))]);
    /// # Ok::<(), tensor_rewrite::Error>(())
    /// ```
    pub fn evaluate(
        &self,
        graph: &Graph,
        inputs: impl IntoIterator<Item = (impl Into<String>, Tensor)>,
    ) -> Result<Vec<(String, Tensor)>> {
        self.cancellation.guard(|| {
            let inputs = self.inputs_after_change(&graph.model, by_name(inputs))?;
            let graph = self.prepare(graph.clone())?;
            let mut evaluator = Evaluator::new(&graph.registry).until(&self.cancellation);
            Ok(evaluator.run(&graph.model, inputs)?.into_iter().collect())
        })
    }
}

impl Plan {
    /// Plans a graph, whose shapes must be static, as it stands.
    ///
    /// Without a `target`, it is the one that the graph names, or else `onnx`.
    pub fn new(graph: &Graph, rules: &RuleSet, target: Option<&str>) -> Result<Self> {
        Self::of(&graph.model, rules, target).or_kind(ErrorKind::Unsupported)
    }
}

impl Inspection {
    /// Inspects a graph as it stands.
    ///
    /// Without a `target`, the costs are those of the one that the graph names, or else of `onnx`.
    pub fn new(graph: &Graph, rules: &RuleSet, target: Option<&str>) -> Result<Self> {
        Self::of(&graph.model, rules, target)
    }
}
