//! Tests of the operators, most of them written in graph text.

mod evaluation;
mod inference;
mod manual;
mod properties;
mod spelling;

use super::{Call, Fact, Registry, bind, infer_values};
use crate::error::Result;
use crate::ir::Graph;

/// A graph with these inputs and statements, whose output is `y`.
fn graph(opset: i64, inputs: &str, body: &str) -> Result<Graph> {
    let text = format!("opset {opset}; graph g({inputs}) -> (y) {{ {body}; }}");
    crate::formats::text::parse("test", &text, None, &Registry::default())
}

/// The last call of such a graph.
fn last_call(opset: i64, inputs: &str, body: &str) -> Call<Fact> {
    let (graph, registry) = (graph(NEWEST, inputs, body).unwrap(), Registry::default());
    let (facts, node) = (
        infer_values(&graph, &registry).facts,
        graph.main.nodes.last().unwrap(),
    );
    let op = registry.find(&node.op).unwrap();
    bind(
        &op,
        opset,
        node,
        |id| facts[id.index()].clone(),
        Fact::constant,
    )
    .unwrap()
}

const NEWEST: i64 = super::NEWEST_OPSET;
