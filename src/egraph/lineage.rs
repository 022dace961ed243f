//! Which nodes of the block a new node stands for, so that it can take their name and notes.

use egg::Id;

use super::{Lowered, View};
use crate::ir::Node;

/// A wide operator's replacement need not tell of all its operands.
const MOST_SOURCES: usize = 8;

/// The block's nodes that rules turned into `node`, the closest to it first.
pub(super) fn sources(lowered: &Lowered, node: Id) -> Vec<&Node> {
    let view = View(&lowered.egraph);
    let (mut found, mut seen, mut pending) = (Vec::new(), Vec::new(), vec![node]);
    while let Some(node) = pending.pop().filter(|_| found.len() < MOST_SOURCES) {
        if seen.contains(&node) {
            continue;
        }
        seen.push(node);
        if let Some(position) = view.notes(node).origin {
            found.push(&lowered.nodes[position as usize].0);
        } else {
            // An operator that has only moved stands for its former self.
            let matched = view.made_from(node).iter().copied().take(MOST_SOURCES);
            let op = |node: Id| view.op(node).map(|(op, _)| op);
            let former = matched.clone().find(|&own| op(own) == op(node));
            pending.extend(matched.rev().chain(former));
        }
    }
    found
}
