//! What each turn of a loop computes alike is computed once, before it.

use rustc_hash::FxHashSet;

use super::iteration::Iteration;
use super::{Flow, identity};
use crate::ir::{Block, Node, ValueId};
use crate::ops::{self, Fact};
use crate::optimizer::changes::Change;

/// Takes out of a `Loop` or a `Scan` what does not change, and gives the nodes to put before it.
pub fn hoist(flow: &mut Flow, node: &mut Node) -> Vec<Node> {
    let Some((iteration, _)) = Iteration::of(flow, node).filter(|_| may_read_outside(flow, node))
    else {
        return Vec::new();
    };
    let mut hoisted = drop_unchanged_states(flow, node, &iteration);
    let is_sure_to_start = iteration.is_sure_to_start(flow);
    for body in node.subgraphs_mut() {
        hoisted.extend(take_invariants(flow, body, is_sure_to_start));
    }
    if !hoisted.is_empty() {
        ops::infer_nodes(flow.graph, flow.registry, &hoisted, &mut flow.facts);
        flow.changes.push(Change::folded(&hoisted, &hoisted));
    }
    hoisted
}

/// OpenVINO refuses a `Scan` whose body reads a computed value from outside, so none is made to.
fn may_read_outside(flow: &Flow, node: &Node) -> bool {
    let mut captures = node.subgraphs().flat_map(Block::captures);
    !node.op.is("Scan") || captures.any(|value| flow.graph[value].constant.is_none())
}

/// A carried value that each turn only passes on is read from outside instead. Gives the nodes that
/// stand for its result.
fn drop_unchanged_states(flow: &Flow, node: &mut Node, iteration: &Iteration) -> Vec<Node> {
    let (mut copies, mut states) = (Vec::new(), iteration.initial.len());
    for (state, &initial) in iteration.initial.iter().enumerate().rev() {
        let input = iteration.first_input() + state;
        let output = iteration.first_output() + state;
        let body = node.subgraphs_mut().next();
        // Before opset 11 a loop must carry something.
        if let Some(body) = body.filter(|body| states > 1 && passes_on(body, input, output))
            && flow.can_copy(initial)
        {
            let own = body.inputs.remove(input);
            body.outputs.remove(output);
            for reader in &mut body.nodes {
                reader.rename_reads(&|value| if value == own { initial } else { value });
            }
            node.operands.remove(input);
            let result = node.results.remove(state);
            copies.extend(result.map(|result| identity(initial, result)));
            states -= 1;
        }
    }
    copies
}

/// Whether the output at one position is the input at another, and no other output is that input.
fn passes_on(body: &Block, input: usize, output: usize) -> bool {
    let (input, output) = (body.inputs[input], body.outputs[output]);
    let is_copy = |node: &Node| {
        node.op.is("Identity") && node.operands == [Some(input)] && node.results == [Some(output)]
    };
    input == output || !body.outputs.contains(&input) && body.nodes.iter().any(is_copy)
}

/// Removes the nodes of a body that read nothing which differs from turn to turn, and gives them.
fn take_invariants(flow: &mut Flow, body: &mut Block, is_sure_to_start: bool) -> Vec<Node> {
    let mut inside = FxHashSet::from_iter(body.inputs.iter().copied());
    let mut taken = Vec::new();
    for node in std::mem::take(&mut body.nodes) {
        let results = || node.results.iter().flatten().copied();
        let outputs = Vec::from_iter(results().filter(|result| body.outputs.contains(result)));
        // An output has to be made in the body, if only by an `Identity`.
        let can_pass_in = |&output: &ValueId| !node.op.is("Identity") && flow.can_copy(output);
        if node.reads().any(|value| inside.contains(&value))
            || !outputs.iter().all(can_pass_in)
            || !may_move(flow, &node, is_sure_to_start)
        {
            inside.extend(results());
            body.nodes.push(node);
            continue;
        }
        for output in body.outputs.iter_mut().filter(|own| outputs.contains(own)) {
            let original = flow.graph[*output].clone();
            let copy = flow.add_value(&original.name, Fact::of(original.ty));
            body.nodes.push(identity(*output, copy));
            inside.insert(copy);
            *output = copy;
        }
        taken.push(node);
    }
    taken
}

/// Whether a node may run once before its loop, and so perhaps in a run that has no turn.
fn may_move(flow: &Flow, node: &Node, is_sure_to_start: bool) -> bool {
    let mut results = node.results.iter().flatten();
    flow.is_pure(node)
        && !results.any(|result| flow.frozen.contains(result))
        && flow.call(node).is_some_and(|call| {
            // Runtimes look for a dequantization beside the operator that reads it.
            !call.op.marks_weights() && (is_sure_to_start || ops::cannot_fail(&call))
        })
}
