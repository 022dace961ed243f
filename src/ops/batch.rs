//! Whether a model treats the first axis of its data as a batch.

use super::{Fact, Registry, bind, worked_axes};
use crate::ir::{Graph, Node, ValueId};

/// Whether some call works along the first axis of floats that have two axes or more, and are no weights.
pub fn crosses_batch(graph: &Graph, facts: &[Fact], registry: &Registry) -> bool {
    let is_batch = |value: ValueId| {
        let ty = &facts[value.index()].ty;
        ty.dtype().is_some_and(|dtype| dtype.is_float()) && ty.rank().is_some_and(|rank| rank > 1)
    };
    let axes = |node: &Node, opset| {
        let op = registry.get(&node.op, opset);
        let op = op.filter(|op| op.definition().axes.is_some())?;
        let fact = |value: ValueId| facts[value.index()].clone();
        worked_axes(&bind(&op, opset, node, fact, Fact::constant).ok()?)
    };
    let mut is_fixed = Vec::from_iter(graph.values.iter().map(|own| own.constant.is_some()));
    for (block, opset) in graph.bodies() {
        for node in block.all_nodes() {
            let varies = |value: ValueId| !is_fixed[value.index()];
            if !node.reads().any(varies) {
                (node.results.iter().flatten()).for_each(|result| is_fixed[result.index()] = true);
            } else if node.reads().any(|value| varies(value) && is_batch(value))
                && axes(node, opset).is_some_and(|axes| axes.contains(&0))
            {
                return true;
            }
        }
    }
    false
}
