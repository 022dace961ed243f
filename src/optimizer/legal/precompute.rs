//! Calls over constants that folding leaves to the runtime, on a target that lacks them.
//!
//! Folding refuses to make an infinity, as `Log(0)` does, since a rule may be to blame. These calls
//! are the model's own, and nothing else could compute them.

use crate::egraph::storage;
use crate::eval;
use crate::ir::{Graph, Node, Tensor, Type};
use crate::ops::{self, Fact, Registry};
use crate::rules::Target;

pub fn precompute(graph: &mut Graph, target: &Target, registry: &Registry) {
    graph.replace_nodes(|graph, node| {
        let Some(values) = results(graph, &node, target, registry) else {
            return Some(node);
        };
        for (result, value) in node.results.iter().zip(values) {
            if let Some(result) = *result {
                (graph[result].ty, graph[result].constant) = (Type::of(&value), Some(value));
            }
        }
        None
    });
}

fn results(
    graph: &Graph,
    node: &Node,
    target: &Target,
    registry: &Registry,
) -> Option<Vec<Tensor>> {
    let op = registry.get(&node.op, graph.opset());
    let op = op.filter(|op| {
        target.lacks(Some(op)) && op.can_eval() && graph.function(&node.op).is_none()
    })?;
    node.reads()
        .all(|value| graph[value].constant.is_some())
        .then_some(())?;
    let constant = |value| {
        graph[value]
            .constant
            .clone()
            .expect("all that it reads is constant")
    };
    let call = ops::bind(&op, graph.opset(), node, constant, |tensor| tensor).ok()?;
    let facts = call.map(|tensor| Fact::constant(tensor.clone()));
    let is_small =
        |fact: &Fact| storage::bytes(fact).is_some_and(|bytes| bytes <= storage::BULKIEST);
    let is_safe = ops::may_fold(&facts)
        && !ops::is_random(&facts)
        && ops::infer(&facts).ok()?.iter().all(is_small);
    is_safe.then(|| eval::call(&call, registry).ok())?
}
