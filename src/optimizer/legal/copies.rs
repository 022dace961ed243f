//! Outputs that equal another value, on a target that lacks `Identity`.
//!
//! In the e-graph the two are one value, so no rule sees the node that raising puts between them.

use crate::ir::{Attribute, Graph, Node, Tensor};
use crate::ops::{self, Fact, Op, Registry};
use crate::rules::Target;

pub fn respell(graph: &mut Graph, target: &Target, registry: &Registry) {
    let is_copy = |node: &Node| node.op.is("Identity");
    if !target.lacks(Op::standard("Identity").as_ref())
        || !graph.main.all_nodes().into_iter().any(is_copy)
    {
        return;
    }
    let facts = ops::infer_values(graph, registry).proven();
    graph.replace_nodes(|graph, mut node| {
        let (true, &[Some(operand)], &[Some(result)]) =
            (is_copy(&node), &node.operands[..], &node.results[..])
        else {
            return Some(node);
        };
        graph[result].constant = graph[operand].constant.clone();
        graph[result].constant.is_none().then(|| {
            copy_otherwise(graph, &mut node, &facts[operand.index()], target);
            node
        })
    });
}

/// Makes an `Identity` the first operator that the target has, and that can leave its operand as it is.
fn copy_otherwise(
    graph: &mut Graph,
    node: &mut Node,
    operand: &Fact,
    target: &Target,
) -> Option<()> {
    let (dtype, rank) = (operand.ty.dtype()?, operand.ty.rank());
    let axes = rank.map(|rank| Vec::from_iter(0..rank as i64));
    let ways = [
        (
            "Reshape",
            "shape",
            rank.map(|rank| Attribute::Ints(vec![0; rank])),
        ),
        ("Cast", "to", Some(Attribute::Int(dtype.code()))),
        (
            "Concat",
            "axis",
            rank.filter(|&rank| rank > 0).map(|_| Attribute::Int(0)),
        ),
        (
            "Transpose",
            "perm",
            axes.filter(|axes| !axes.is_empty()).map(Attribute::Ints),
        ),
    ];
    let (op, slot, value) = ways.into_iter().find_map(|(name, slot, value)| {
        let op = Op::standard(name).filter(|op| !target.lacks(Some(op)))?;
        Some((op, slot, value?))
    })?;
    match value {
        Attribute::Ints(shape) if slot == "shape" => {
            (node.operands).push(Some(graph.add_constant("", Tensor::vector(shape))));
        }
        value => drop(node.attributes.insert(slot.to_owned(), value)),
    }
    (node.op, node.stated) = (op.name().clone(), Some(Vec::new()));
    Some(())
}
