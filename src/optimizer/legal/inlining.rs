//! Putting the bodies of local functions in the place of their calls.

use rustc_hash::FxHashMap;

use crate::ir::{Block, Graph, Node, OpName, ValueId};
use crate::ops::{self, DEEPEST_NESTING, Registry};
use crate::rules::Target;

/// Functions that call one another twice over grow without bound. Calls beyond this stay.
const MOST_NODES: usize = 1_000_000;

/// Whether a function only spells out, for other runtimes, an operator that the target has.
pub fn is_native(function: &OpName, target: &Target, registry: &Registry) -> bool {
    let name = OpName {
        overload: None,
        ..function.clone()
    };
    registry.find(&name).is_some_and(|op| target.names(&op))
}

/// Leaves only the functions that are [native](is_native).
pub fn inline_functions(graph: &mut Graph, target: &Target, registry: &Registry) {
    if graph.functions.is_empty() {
        return;
    }
    let mut main = std::mem::take(&mut graph.main);
    let mut inliner = Inliner {
        graph,
        is_native: &|op| is_native(op, target, registry),
        budget: MOST_NODES,
    };
    inliner.block(&mut main, 0);
    graph.main = main;
    graph.drop_uncalled_functions();
}

struct Inliner<'a> {
    graph: &'a mut Graph,
    is_native: &'a dyn Fn(&OpName) -> bool,
    budget: usize,
}

impl Inliner<'_> {
    fn block(&mut self, block: &mut Block, depth: usize) {
        for mut node in std::mem::take(&mut block.nodes) {
            node.subgraphs_mut()
                .for_each(|inner| self.block(inner, depth));
            match self.body(&node, depth) {
                Some(mut body) => {
                    self.block(&mut body, depth + 1);
                    block.nodes.extend(body.nodes);
                }
                None => block.nodes.push(node),
            }
        }
    }

    /// The nodes that compute a call's results from its operands.
    fn body(&mut self, call: &Node, depth: usize) -> Option<Block> {
        let opset = self.graph.opset();
        let function = self.graph.function(&call.op).filter(|function| {
            depth < DEEPEST_NESTING && !(self.is_native)(&call.op) && function.opset(opset) == opset
        })?;
        self.budget = self
            .budget
            .checked_sub(function.body.all_nodes().len() + 1)?;
        let mut body = ops::instantiate(function, call);
        for (domain, version) in function.opsets.clone() {
            self.graph.opsets.entry(domain).or_insert(version);
        }
        let given = |own: &[ValueId], callers: &[Option<ValueId>]| {
            Vec::from_iter(
                (own.iter().zip(callers)).filter_map(|(&own, &given)| Some((own, given?))),
            )
        };
        let mut renamed = FxHashMap::from_iter(given(&body.inputs, &call.operands));
        let mut copies = Vec::new();
        for (output, result) in given(&body.outputs, &call.results) {
            if body.inputs.contains(&output) || self.graph[output].constant.is_some() {
                copies.push(Node::identity(
                    *renamed.get(&output).unwrap_or(&output),
                    result,
                ));
            } else {
                renamed.insert(output, result);
            }
        }
        self.rename(&mut body, &mut renamed, &call.name);
        body.nodes.extend(copies);
        Some(body)
    }

    /// Gives the block values of its own, and its nodes names that tell their caller.
    fn rename(
        &mut self,
        block: &mut Block,
        renamed: &mut FxHashMap<ValueId, ValueId>,
        caller: &str,
    ) {
        for node in &mut block.nodes {
            if !caller.is_empty() && !node.name.is_empty() {
                node.name = format!("{caller}/{}", node.name);
            }
            for inner in node.subgraphs_mut() {
                self.rename(inner, renamed, caller);
            }
        }
        let nodes = block.nodes.iter_mut();
        let values = nodes.flat_map(|node| node.operands.iter_mut().chain(&mut node.results));
        for value in values
            .flatten()
            .chain(&mut block.inputs)
            .chain(&mut block.outputs)
        {
            if self.graph[*value].constant.is_none() {
                // What a function declares of a shape need not hold in this call.
                let (name, ty) = (
                    self.graph[*value].name.clone(),
                    self.graph[*value].ty.without_shape(),
                );
                *value = *renamed
                    .entry(*value)
                    .or_insert_with(|| self.graph.add_value(name, ty));
            }
        }
    }
}
