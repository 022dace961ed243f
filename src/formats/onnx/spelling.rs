//! Moves the slots of every node between the graph's form and that of the model's opset.

use std::mem::take;

use rustc_hash::FxHashSet;

use crate::error::Result;
use crate::ir::{Block, Dim, Graph, Node, ValueId};
use crate::ops::{self, Fact, Registry};

pub fn unspell(graph: &mut Graph) {
    fn visit(block: &mut Block, opset: i64) {
        for node in &mut block.nodes {
            ops::unspell(node, opset);
            node.subgraphs_mut().for_each(|inner| visit(inner, opset));
        }
    }
    let opset = graph.opset();
    visit(&mut graph.main, opset);
    for function in graph.functions.iter_mut() {
        let opset = function.opset(opset);
        visit(&mut function.body, opset);
    }
}

/// A copy of the graph whose nodes are as the file is to have them.
pub fn spelled(graph: &Graph) -> Result<Graph> {
    fn visit(
        graph: &mut Graph,
        block: &mut Block,
        opset: i64,
        disputed: &mut Disputed,
    ) -> Result<()> {
        for node in &mut block.nodes {
            disputed.note(graph, node, opset);
            ops::spell(graph, node, opset).map_err(|error| error.within(graph.describe(node)))?;
            node.subgraphs_mut()
                .try_for_each(|inner| visit(graph, inner, opset, disputed))?;
        }
        Ok(())
    }
    let disputed = &mut Disputed::default();
    let mut graph = graph.as_listed().into_owned();
    let (mut main, mut functions) = (take(&mut graph.main), graph.functions.clone());
    let opset = graph.opset();
    visit(&mut graph, &mut main, opset, disputed)?;
    for function in functions.iter_mut() {
        let opset = function.opset(opset);
        visit(&mut graph, &mut function.body, opset, disputed)?;
    }
    for &id in disputed.0.iter().filter(|id| !main.outputs.contains(id)) {
        graph[id].ty = graph[id].ty.map_dims(|_| Dim::UNKNOWN);
    }
    Ok(Graph {
        main,
        functions,
        ..graph
    })
}

/// The values whose extents ONNX's own inference may get wrong. A file that stated the right ones
/// would fail its checker.
#[derive(Default)]
struct Disputed(FxHashSet<ValueId>);

impl Disputed {
    fn note(&mut self, graph: &Graph, node: &Node, opset: i64) {
        let is_disputed = |node: &Node| {
            let op = Registry::default().get(&node.op, opset);
            let fact = |id: ValueId| Fact::of(graph[id].ty.clone());
            let call = op.and_then(|op| ops::bind(&op, opset, node, fact, Fact::constant).ok());
            call.is_some_and(|call| ops::is_disputed(&call))
        };
        let body = graph
            .function(&node.op)
            .map(|function| ops::instantiate(function, node));
        let inner = node.subgraphs().chain(&body).flat_map(Block::all_nodes);
        let follows = !self.0.is_empty() && node.reads().any(|id| self.0.contains(&id));
        if follows || inner.chain([node]).any(is_disputed) {
            self.0.extend(node.results.iter().flatten());
        }
    }
}
