//! Moves the slots of every node between the graph's form and that of the model's opset.

use std::mem::take;

use crate::error::Result;
use crate::ir::{Block, Graph};
use crate::ops;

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
    fn visit(graph: &mut Graph, block: &mut Block, opset: i64) -> Result<()> {
        for node in &mut block.nodes {
            ops::spell(graph, node, opset).map_err(|error| error.within(graph.describe(node)))?;
            node.subgraphs_mut()
                .try_for_each(|inner| visit(graph, inner, opset))?;
        }
        Ok(())
    }
    let mut graph = graph.as_listed().into_owned();
    let (mut main, mut functions) = (take(&mut graph.main), take(&mut graph.functions));
    let opset = graph.opset();
    visit(&mut graph, &mut main, opset)?;
    for function in functions.iter_mut() {
        let opset = function.opset(opset);
        visit(&mut graph, &mut function.body, opset)?;
    }
    Ok(Graph {
        main,
        functions,
        ..graph
    })
}
