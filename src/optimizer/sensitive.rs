//! The values whose last bit decides a result, and which `approx` rules must leave alone.
//!
//! `Floor(x / 49)` is 1 at 49, and 0 once the division is a multiplication. Models compute bucket
//! numbers and sizes in that way, and count on landing exactly on a step. They cannot count on it
//! after a convolution or a matrix product, whose last bits differ from runtime to runtime.

use rustc_hash::FxHashSet;

use crate::ir::{Attribute, Block, DType, Graph, Node, ValueId};

/// Operators whose result can jump when an operand changes by a rounding.
const STEPS: &[&str] = &[
    "ArgMax",
    "ArgMin",
    "CastLike",
    "Ceil",
    "Equal",
    "Floor",
    "Greater",
    "GreaterOrEqual",
    "Hardmax",
    "Less",
    "LessOrEqual",
    "Mod",
    "NonZero",
    "OneHot",
    "Range",
    "Round",
    "Shrink",
    "Sign",
    "ThresholdedRelu",
    "TopK",
    "Unique",
];
/// Operators that add up many products, in an order that each runtime chooses.
const SUMS: &[&str] = &[
    "Attention",
    "Conv",
    "ConvTranspose",
    "Einsum",
    "GRU",
    "Gemm",
    "LSTM",
    "MatMul",
    "RNN",
];
/// With no more weights than this, such a sum may well be exact.
const FEW_WEIGHTS: usize = 64;

/// The values that reach a step and come after no long sum.
pub fn values(graph: &Graph) -> FxHashSet<ValueId> {
    let bodies = graph.functions.iter().map(|function| &function.body);
    let nodes: Vec<_> = bodies
        .chain([&graph.main])
        .flat_map(Block::all_nodes)
        .collect();
    let mut stepped: Vec<_> = nodes
        .iter()
        .flat_map(|node| stepped_operands(node))
        .copied()
        .flatten()
        .collect();
    if stepped.is_empty() {
        return FxHashSet::default();
    }
    let mut flows = Flows::default();
    nodes.iter().for_each(|node| flows.add(graph, node));
    let sums = nodes.iter().filter(|node| is_long_sum(graph, node));
    let noisy = reach(
        &mut flows.certain,
        sums.flat_map(|node| &node.results)
            .copied()
            .flatten()
            .collect(),
    );
    stepped.retain(|value| !noisy.contains(value));
    let both = flows.certain.iter().chain(&flows.possible);
    reach(
        &mut both.map(|&(from, to)| (to, from)).collect::<Vec<_>>(),
        stepped,
    )
}

fn stepped_operands(node: &Node) -> &[Option<ValueId>] {
    let truncates = || match node.attributes.get("to") {
        Some(&Attribute::Int(code)) => DType::from_code(code).is_none_or(|dtype| !dtype.is_float()),
        _ => true,
    };
    if STEPS.iter().any(|name| node.op.is(name)) || node.op.is("Cast") && truncates() {
        &node.operands
    } else if node.op.is("Resize") || node.op.is("Upsample") {
        node.operands.get(1..).unwrap_or_default()
    } else {
        &[]
    }
}

fn is_long_sum(graph: &Graph, node: &Node) -> bool {
    let is_small = |&weights: &ValueId| {
        graph[weights]
            .ty
            .size()
            .as_usize()
            .is_some_and(|size| size <= FEW_WEIGHTS)
    };
    SUMS.iter().any(|name| node.op.is(name))
        && !node
            .operands
            .get(1)
            .copied()
            .flatten()
            .as_ref()
            .is_some_and(is_small)
}

/// Pairs of a value and one that is computed from it.
#[derive(Default)]
struct Flows {
    certain: Vec<(ValueId, ValueId)>,
    /// Into and out of subgraphs and functions, any value is taken to reach any other.
    possible: Vec<(ValueId, ValueId)>,
}

impl Flows {
    fn add(&mut self, graph: &Graph, node: &Node) {
        let (operands, results) = (
            node.operands.iter().flatten(),
            node.results.iter().flatten(),
        );
        let body = graph.function(&node.op).map(|function| &function.body);
        let blocks: Vec<_> = node.subgraphs().chain(body).collect();
        // Everything passes through one value, which keeps a wide operator linear.
        let Some(&first) = results
            .clone()
            .next()
            .filter(|_| !node.op.is("Shape") && !node.op.is("Size"))
        else {
            return;
        };
        let flows = if blocks.is_empty() {
            &mut self.certain
        } else {
            &mut self.possible
        };
        let sources = operands.chain(blocks.iter().flat_map(|block| &block.outputs));
        flows.extend(sources.map(|&source| (source, first)));
        let sinks = results
            .skip(1)
            .chain(blocks.iter().flat_map(|block| &block.inputs));
        flows.extend(sinks.map(|&sink| (first, sink)));
    }
}

/// The values in `pending`, and all that the edges lead to from them.
fn reach(edges: &mut [(ValueId, ValueId)], mut pending: Vec<ValueId>) -> FxHashSet<ValueId> {
    edges.sort_unstable_by_key(|(from, _)| from.index());
    let mut found = FxHashSet::default();
    while let Some(value) = pending.pop() {
        if found.insert(value) {
            let own = &edges[edges.partition_point(|(from, _)| from.index() < value.index())..];
            pending.extend(
                own.iter()
                    .take_while(|(from, _)| *from == value)
                    .map(|&(_, to)| to),
            );
        }
    }
    found
}
