//! How far to believe the types that a model declares for results which inference cannot see.
//!
//! Tools that change an input's shape often leave `value_info` as it was, and runtimes forgive
//! that. A rewrite that believed it would fix the old sizes in the graph.

use crate::ir::{Dim, Graph, Node, Type, ValueId};
use crate::ops::{self, Registry};

/// The declarations that were set aside.
#[must_use]
pub struct Doubted(Vec<(ValueId, Type)>);

impl Doubted {
    pub fn restore(self, graph: &mut Graph) {
        self.0
            .into_iter()
            .for_each(|(value, ty)| graph[value].ty = ty);
    }
}

/// Forgets the declared shapes of such results in functions, which serve calls of any shape. In the
/// main block they stay if the inputs are of fixed size and every declaration that can be checked
/// is right.
pub fn doubt_declared_types(graph: &mut Graph, registry: &Registry) -> Doubted {
    let mut unseen = graph.bodies().map(|(body, opset)| {
        let is_unseen = |node: &&Node| {
            !registry
                .get(&node.op, opset)
                .is_some_and(|op| op.can_infer() && !op.is_runtimes_own())
        };
        let nodes = body.all_nodes().into_iter().filter(is_unseen);
        Vec::from_iter(nodes.flat_map(|node| node.results.iter().flatten().copied()))
    });
    let (in_main, in_functions): (_, Vec<_>) = (
        unseen.next().unwrap_or_default(),
        unseen.flatten().collect(),
    );
    let forget = |value: ValueId| {
        let doubted = graph[value].ty.without_shape();
        (value, std::mem::replace(&mut graph[value].ty, doubted))
    };
    let mut doubted: Vec<_> = in_functions.into_iter().map(forget).collect();
    doubted.extend(doubt_main(graph, in_main, registry));
    Doubted(doubted)
}

fn doubt_main(
    graph: &mut Graph,
    unseen: Vec<ValueId>,
    registry: &Registry,
) -> Vec<(ValueId, Type)> {
    if unseen.iter().all(|&value| graph[value].ty.rank().is_none()) {
        return Vec::new();
    }
    let facts = ops::infer_values(graph, registry).facts;
    let results = graph
        .main
        .nodes
        .iter()
        .flat_map(|node| node.results.iter().flatten());
    let pairs: Vec<_> = results
        .filter_map(|&value| graph[value].ty.shape().zip(facts[value.index()].ty.shape()))
        .collect();
    let has_wrong_rank = pairs
        .iter()
        .any(|(declared, inferred)| declared.len() != inferred.len());
    let has_wrong_extent = pairs
        .iter()
        .any(|(a, b)| a.iter().zip(*b).any(|(a, b)| a.equals(b) == Some(false)));
    let is_dynamic = graph
        .main
        .inputs
        .iter()
        .any(|&input| graph[input].ty.fixed_shape().is_none());
    let doubt = |value: ValueId| {
        let doubted = match &graph[value].ty {
            ty @ Type::Tensor(..) if !has_wrong_rank => ty.map_dims(|_| Dim::UNKNOWN),
            ty => ty.without_shape(),
        };
        (value, std::mem::replace(&mut graph[value].ty, doubted))
    };
    let doubts = has_wrong_rank || has_wrong_extent || is_dynamic;
    unseen.into_iter().filter(|_| doubts).map(doubt).collect()
}
