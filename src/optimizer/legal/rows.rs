//! A softmax of before opset 13 that the target lacks.
//!
//! It flattens its operand at `axis`, which no rule can see. With the flattening written out, it is
//! one along the rows of a matrix, as in any opset.

use crate::ir::{Attribute, Graph, Node, Type, ValueId};
use crate::ops::{self, Fact, Registry};
use crate::rules::Target;

pub fn flatten_lacking(graph: &mut Graph, target: &Target, registry: &Registry) {
    let is_lacking = |node: &Node| {
        ["Softmax", "LogSoftmax", "Hardmax"]
            .iter()
            .any(|name| node.op.is(name))
            && target.lacks(registry.find(&node.op).as_ref())
    };
    if graph.opset() >= 13 || !graph.main.all_nodes().into_iter().any(is_lacking) {
        return;
    }
    let (facts, opset) = (ops::infer_values(graph, registry).facts, graph.opset());
    let hidden_axis = |node: &Node| {
        let op = registry.get(&node.op, opset).filter(|_| is_lacking(node))?;
        let call = ops::bind(
            &op,
            opset,
            node,
            |id| facts[id.index()].clone(),
            Fact::constant,
        )
        .ok()?;
        call.int("axis").ok().filter(|_| !ops::is_portable(&call))
    };
    graph.replace_nodes(|graph, node| match hidden_axis(&node) {
        Some(axis) => along_rows(graph, &node, axis),
        None => vec![node],
    });
}

fn along_rows(graph: &mut Graph, node: &Node, axis: i64) -> Vec<Node> {
    let [rows, result, shape] = [(); 3].map(|()| Some(graph.add_value("", Type::Unknown)));
    let call = |op: &str, operands: &[Option<ValueId>], results: &[Option<ValueId>]| Node {
        op: op.into(),
        operands: operands.to_vec(),
        results: results.to_vec(),
        ..Node::default()
    };
    let along = |axis| [("axis".to_owned(), Attribute::Int(axis))].into();
    vec![
        Node {
            attributes: along(axis),
            ..call("Flatten", &node.operands, &[rows])
        },
        Node {
            operands: vec![rows],
            attributes: along(1),
            results: vec![result],
            ..node.clone()
        },
        call("Shape", &node.operands, &[shape]),
        call("Reshape", &[result, shape], &node.results),
    ]
}
