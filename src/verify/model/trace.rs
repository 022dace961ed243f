//! What happens in one run of a graph, and which values lead to which.

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::eval::{self, Datum, Tensors};
use crate::ir::{Block, DType, Graph, Node, Tensor, ValueId};
use crate::ops::Call;
use crate::verify::compare;

/// What starting a node adds to the [effort](Trace::effort).
const LAUNCH: u64 = 500;

/// What one run did.
#[derive(Default)]
pub struct Trace {
    /// The elements read and written. It stands for time, and does not vary from run to run.
    pub effort: u64,
    /// The results that held something, which floats do not if they are all NaN.
    pub computed: FxHashSet<ValueId>,
    /// The result of each `Where`, with the truth values that its condition had.
    pub chosen: FxHashSet<(ValueId, bool)>,
    /// The results that were infinite for want of range.
    overflowed: FxHashSet<ValueId>,
    /// The single numbers that each comparison read, by its result.
    pub thresholds: IndexMap<ValueId, Vec<Tensor>>,
}

impl Trace {
    pub fn starting_from(inputs: &Tensors) -> Self {
        Self {
            effort: LAUNCH + inputs.values().map(Tensor::size).sum::<usize>() as u64,
            ..Self::default()
        }
    }

    /// The values that overflowed on the way to an output, or to a member of one.
    pub fn overflows_before(&self, graph: &Graph, name: &str) -> FxHashSet<ValueId> {
        if self.overflowed.is_empty() {
            return FxHashSet::default();
        }
        let outputs = graph.main.outputs.iter().copied();
        let named = outputs.filter(|&output| eval::is_part(name, &graph[output].name));
        &sources(graph, named, |_, _| true) & &self.overflowed
    }

    pub fn add(&mut self, node: &Node, call: Option<&Call<Tensor>>, results: &[Datum]) {
        let read = call.into_iter().flat_map(Call::operands);
        let touched = read.chain(results.iter().flat_map(Datum::tensors));
        self.effort += LAUNCH + touched.map(Tensor::size).sum::<usize>() as u64;
        for (id, result) in node.results.iter().zip(results) {
            let Some(id) = *id else { continue };
            let tells = |tensor: &Tensor| {
                !tensor.dtype().is_float() || compare::has(tensor, |number| !number.is_nan())
            };
            if result.tensor().map_or(true, tells) {
                self.computed.insert(id);
            }
            if let Some((call, result)) = call.zip(result.tensor().ok()) {
                self.add_call(id, call, result);
            }
        }
    }

    fn add_call(&mut self, id: ValueId, call: &Call<Tensor>, result: &Tensor) {
        if compare::has_overflowed(call, result) {
            self.overflowed.insert(id);
        }
        if let Some(condition) = call.get(0).filter(|_| call.op.name().is("Where")) {
            for truth in [false, true] {
                if condition.bytes().iter().any(|&byte| (byte != 0) == truth) {
                    self.chosen.insert((id, truth));
                }
            }
        } else if result.dtype() == DType::Bool {
            let singles = call.operands().filter(|operand| operand.size() == 1);
            let entry = self.thresholds.entry(id);
            entry.or_insert_with(|| singles.cloned().collect());
        }
    }
}

pub fn all_nodes(graph: &Graph) -> impl Iterator<Item = &Node> {
    let bodies = graph.functions.iter().map(|function| &function.body);
    bodies.chain([&graph.main]).flat_map(Block::all_nodes)
}

/// These values, and those that they are computed from. `reads` says whether a node depends on the
/// operand at a position, or with `None` on the outputs of its subgraphs or its function.
pub fn sources(
    graph: &Graph,
    values: impl IntoIterator<Item = ValueId>,
    reads: impl Fn(&Node, Option<usize>) -> bool,
) -> FxHashSet<ValueId> {
    let mut producers = FxHashMap::default();
    for node in all_nodes(graph) {
        producers.extend(node.results.iter().flatten().map(|&result| (result, node)));
    }
    let (mut found, mut pending) = (FxHashSet::default(), Vec::from_iter(values));
    while let Some(value) = pending.pop() {
        let Some(&node) = found.insert(value).then(|| producers.get(&value)).flatten() else {
            continue;
        };
        let operands = node.operands.iter().enumerate();
        let read = operands.filter(|(position, _)| reads(node, Some(*position)));
        pending.extend(read.filter_map(|(_, operand)| *operand));
        let body = graph.function(&node.op).map(|function| &function.body);
        let blocks = node.subgraphs().chain(body).filter(|_| reads(node, None));
        pending.extend(blocks.flat_map(|block| &block.outputs));
    }
    found
}
