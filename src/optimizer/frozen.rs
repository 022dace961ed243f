//! Nodes that stay as they are, because a simpler form would show ONNX's inference too much.
//!
//! Runtimes run a few calls that ONNX's own inference refuses or misjudges, such as a `TopK` of no
//! elements. A model with such a call loads only while its operands are computed and not stated.

use rustc_hash::FxHashSet;

use crate::ir::{Block, Graph, Node, ValueId};

/// The results of the nodes that compute `brittle` values, directly or not.
pub fn sources(graph: &Graph, brittle: FxHashSet<ValueId>) -> FxHashSet<ValueId> {
    let mut frozen = FxHashSet::default();
    if brittle.is_empty() {
        return frozen;
    }
    let bodies = graph.bodies().map(|(body, _)| body);
    let nodes: Vec<&Node> = bodies.flat_map(Block::all_nodes).collect();
    let mut wanted = brittle;
    loop {
        let known = wanted.len();
        for node in nodes.iter().rev() {
            if node.results.iter().flatten().any(|id| wanted.contains(id)) {
                frozen.extend(node.results.iter().flatten());
                wanted.extend(node.reads());
            }
        }
        if wanted.len() == known {
            return frozen;
        }
    }
}
