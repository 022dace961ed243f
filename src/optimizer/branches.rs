//! Branches that no successful run can take.
//!
//! PyTorch exports `squeeze(dim)` as an `If` whose branches differ in rank, and all that follows
//! then has no known rank. If a later operator accepts only one of the ranks, a run that takes the
//! other branch fails, so the condition can be fixed. This is part of `fold` and not a rule,
//! because that operator may be anywhere downstream.

use crate::ir::{Attribute, Block, DType, Graph, Node, Tensor, ValueId};
use crate::ops::{self, Fact, Registry};

/// How many nodes after an `If` are tried with each of its branches.
const LOOKAHEAD: usize = 64;

/// Gives each such `If` a constant condition. Every node of the graph must be live.
pub fn settle(graph: &mut Graph, facts: &mut Vec<Fact>, registry: &Registry) {
    let mut main = std::mem::take(&mut graph.main);
    settle_block(graph, &mut main, facts, registry);
    graph.main = main;
}

fn settle_block(graph: &mut Graph, block: &mut Block, facts: &mut Vec<Fact>, registry: &Registry) {
    for position in 0..block.nodes.len() {
        let window = position..block.nodes.len().min(position + 1 + LOOKAHEAD);
        if has_branches_of_different_rank(&block.nodes[position], facts) {
            let nodes = &block.nodes[window.clone()];
            let condition = match ["then_branch", "else_branch"]
                .map(|name| outcome(graph, nodes, name, facts, registry))
            {
                [None, Some(true)] => Some(1i64),
                [Some(true), None] => Some(0),
                _ => None,
            };
            let flag = |flag| Tensor::from_numbers(DType::Bool, &[], &[flag]).ok();
            if let Some(condition) = condition.and_then(flag) {
                let value = graph.add_constant("", condition.clone());
                facts.resize(graph.values.len(), Fact::constant(condition));
                block.nodes[position].operands = vec![Some(value)];
            }
            ops::infer_nodes(graph, registry, &block.nodes[window], facts);
        }
        // The bodies of loops are inferred for all iterations at once, so only branches are entered.
        if block.nodes[position].op.is("If") {
            for inner in block.nodes[position].subgraphs_mut() {
                settle_block(graph, inner, facts, registry);
            }
        }
    }
}

fn has_branches_of_different_rank(node: &Node, facts: &[Fact]) -> bool {
    let rank = |value: &ValueId| facts[value.index()].ty.rank();
    let is_open = |condition: &Option<_>| {
        condition.is_some_and(|value: ValueId| facts[value.index()].tensor().is_none())
    };
    let mut branches = node
        .subgraphs()
        .map(|branch| branch.outputs.iter().map(rank));
    node.op.is("If")
        && node.operands.iter().all(is_open)
        && branches
            .next()
            .zip(branches.next())
            .is_some_and(|(a, b)| a.zip(b).any(|(a, b)| a.zip(b).is_some_and(|(a, b)| a != b)))
}

/// `None` if the nodes after the first, an `If`, are well-formed when it takes this branch. Else,
/// whether the first to fail is sure to fail in a runtime too.
fn outcome(
    graph: &Graph,
    nodes: &[Node],
    branch: &str,
    facts: &mut Vec<Fact>,
    registry: &Registry,
) -> Option<bool> {
    let Some(Attribute::Graph(branch)) = nodes[0].attributes.get(branch) else {
        return Some(false);
    };
    for (result, output) in nodes[0].results.iter().zip(&branch.outputs) {
        if let Some(result) = result {
            facts[result.index()] = Fact::of(facts[output.index()].ty.clone());
        }
    }
    let failed = ops::infer_nodes(graph, registry, &nodes[1..], facts)?;
    Some(
        registry
            .find(&failed.op)
            .is_some_and(|op| op.has_strict_rank()),
    )
}
