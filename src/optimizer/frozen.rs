//! Nodes that stay as they are, because a simpler form would show ONNX's inference too much.
//!
//! Runtimes run a few calls that ONNX's own inference refuses or misjudges, such as a `TopK` of no
//! elements. A model with such a call loads only while its operands are computed and not stated.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Block, Graph, ValueId};

/// The results of the nodes that compute `brittle` values, directly or not.
pub fn sources(graph: &Graph, brittle: FxHashSet<ValueId>) -> FxHashSet<ValueId> {
    let mut frozen = FxHashSet::default();
    if brittle.is_empty() {
        return frozen;
    }
    let bodies = graph.bodies().map(|(body, _)| body);
    let mut producers = FxHashMap::default();
    for node in bodies.flat_map(Block::all_nodes) {
        producers.extend(node.results.iter().flatten().map(|&result| (result, node)));
    }
    let mut pending = Vec::from_iter(brittle);
    while let Some(value) = pending.pop() {
        if let Some(node) = producers.get(&value)
            && !frozen.contains(&value)
        {
            frozen.extend(node.results.iter().flatten());
            pending.extend(node.reads());
        }
    }
    frozen
}
