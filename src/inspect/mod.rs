//! What a model is made of: its interface, its weights, and where its cost lies.

mod screen;

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::error::Result;
use crate::ir::{Dim, Graph, Tensor, Type, ValueId};
use crate::ops;
use crate::optimizer::Bill;
use crate::report::Totals;
use crate::rules::{RuleSet, Target};

/// A model at a glance.
///
/// It prints as one screen, with long lists cut, and serializes whole as the JSON of
/// `rewrite inspect --json`. Each subgraph and each local function counts once, however often it runs.
///
/// ```
/// use tensor_rewrite::{Graph, Inspection, RuleSet};
///
/// let rules = RuleSet::standard()?;
/// let text = "graph g(x: f32[n, 64]) -> (y) { const w: f32[64, 8] = 1; y = Relu(MatMul(Neg(x), w)); }";
/// let inspection = Inspection::new(&Graph::from_text("g.graph", text, &rules)?, &rules, None)?;
/// assert_eq!(inspection.outputs[0].ty, "f32[n, 8]");
/// assert_eq!((inspection.operators, inspection.weights.bytes), (3, 2048));
/// assert!(inspection.by_operator["MatMul"].cost > inspection.by_operator["Relu"].cost);
/// # Ok::<(), tensor_rewrite::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// The inputs, in order.
    pub inputs: Vec<Port>,
    /// The outputs, in order.
    pub outputs: Vec<Port>,
    /// The version of each domain's operator set. The standard domain is `ai.onnx`.
    pub opsets: BTreeMap<String, i64>,
    /// The constants that the model reads, and its inputs' defaults.
    pub weights: Weights,
    /// The number of operators, those of subgraphs and functions included.
    pub operators: usize,
    /// The number and the cost of each kind of operator.
    pub by_operator: BTreeMap<String, Operators>,
    /// The number of subgraphs, at any depth.
    pub subgraphs: usize,
    /// The number of local functions.
    pub functions: usize,
    /// The name of the target whose costs these are.
    pub target: String,
    /// The cost of the operators and the weights. `u64::MAX` stands for an infinite one.
    pub cost: u64,
}

/// An input or an output.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Port {
    /// Its name.
    pub name: String,
    /// Its type as graph text spells it, with any extent that is known to be fixed.
    #[serde(rename = "type")]
    pub ty: String,
    /// Whether an initializer gives it a value when the caller does not.
    pub has_default: bool,
}

/// The tensors that a model stores.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Weights {
    /// How many there are.
    pub count: usize,
    /// The bytes of their elements.
    pub bytes: u64,
    /// The same, for each element type.
    pub by_type: BTreeMap<String, Tensors>,
    /// How many are also inputs. A caller may override those, so they are not folded.
    pub inputs: usize,
    /// What the target charges for storing them.
    pub cost: u64,
}

/// The weights of one element type.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Tensors {
    /// How many there are.
    pub count: usize,
    /// The bytes of their elements.
    pub bytes: u64,
}

/// The nodes of one operator.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Operators {
    /// How many there are.
    pub count: usize,
    /// What they cost together.
    pub cost: u64,
}

impl Inspection {
    /// Does the work of [`Inspection::new`].
    pub(crate) fn of(graph: &Graph, rules: &RuleSet, target: Option<&str>) -> Result<Self> {
        let target = target.or(graph.target.as_deref());
        let target = rules.target(target.unwrap_or(Target::DEFAULT))?;
        let facts = ops::infer_values(graph, rules.registry()).proven();
        let port = |&id: &ValueId| Port {
            name: graph[id].name.clone(),
            ty: best_known(&graph[id].ty, &facts[id.index()].ty).to_string(),
            has_default: graph[id].default.is_some(),
        };
        let inputs = graph.main.inputs.iter().map(port).collect();
        let outputs = graph.main.outputs.iter().map(port).collect();
        let opset = |(domain, &version): (&String, &i64)| match domain.as_str() {
            "" => ("ai.onnx".to_owned(), version),
            _ => (domain.clone(), version),
        };
        let (totals, bill) = (Totals::of(graph), Bill::of(graph, facts, rules, target));
        let priced = |(op, count): (String, usize)| {
            let cost = bill.operators.get(&op).copied().unwrap_or(0);
            (op, Operators { count, cost })
        };
        let nested = graph.bodies().map(|(body, _)| body.all_blocks().len() - 1);
        Ok(Self {
            inputs,
            outputs,
            opsets: graph.opsets.iter().map(opset).collect(),
            weights: Weights {
                cost: bill.weights,
                ..Weights::of(graph)
            },
            operators: totals.operators,
            by_operator: totals.by_operator.into_iter().map(priced).collect(),
            subgraphs: nested.sum(),
            functions: graph.functions.len(),
            target: target.name.clone(),
            cost: bill.total(),
        })
    }
}

impl Weights {
    fn of(graph: &Graph) -> Self {
        // An optimized graph still lists the values that nothing reads any more.
        let mut used = FxHashSet::default();
        for block in graph.bodies().flat_map(|(body, _)| body.all_blocks()) {
            let operands = block.nodes.iter().flat_map(|node| &node.operands);
            used.extend(operands.flatten().chain(&block.inputs).copied());
            used.extend(block.kept());
        }
        let mut weights = Self::default();
        for value in used.into_iter().map(|id| &graph[id]) {
            if let Some(tensor) = value.constant.as_ref().or(value.default.as_ref()) {
                weights.add(tensor);
                weights.inputs += usize::from(value.default.is_some());
            }
        }
        weights
    }

    fn add(&mut self, tensor: &Tensor) {
        let bytes = (tensor.bytes().len() + tensor.texts().map(<[u8]>::len).sum::<usize>()) as u64;
        let of_type = self.by_type.entry(tensor.dtype().to_string()).or_default();
        of_type.count += 1;
        of_type.bytes += bytes;
        self.count += 1;
        self.bytes += bytes;
    }
}

/// The declared type, with what inference adds: `f32[n, ?]` and `f32[m, 8]` give `f32[n, 8]`.
fn best_known(declared: &Type, inferred: &Type) -> Type {
    let inferred = inferred.without_fresh_symbols();
    match (declared.shape(), inferred.shape()) {
        (Some(own), Some(found)) if own.len() == found.len() => {
            let mut found = found.iter();
            let is_better = |own: &Dim, found: &Dim| own.is_unknown() || found.as_i64().is_some();
            declared.map_dims(|own| {
                let found = found.next().filter(|found| is_better(own, found));
                found.unwrap_or(own).clone()
            })
        }
        (None, _) if inferred != Type::Unknown => inferred,
        _ => declared.clone(),
    }
}
