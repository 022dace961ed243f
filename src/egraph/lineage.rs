//! Which nodes of the block a new node stands for, so that it can take their name and notes.

use egg::Id;
use smallvec::{SmallVec, smallvec};

use super::{Lowered, View};
use crate::ir::Node;

/// A wide operator's replacement need not tell of all its operands.
const MOST_SOURCES: usize = 8;
/// Nor need a node at the end of a long chain of rewrites tell of all that it has crossed.
const MOST_STEPS: usize = 32;

/// The block's nodes that rules turned into `node`, the closest to it first.
pub(super) fn sources<'b>(lowered: &Lowered<'b>, node: Id) -> impl Iterator<Item = &'b Node> {
    let view = View(&lowered.egraph);
    let (mut seen, mut pending): (SmallVec<[Id; 16]>, SmallVec<[Id; 16]>) =
        (smallvec![], smallvec![node]);
    let next = move || loop {
        let node = pending.pop()?;
        let node = if seen.len() < MOST_STEPS {
            node
        } else {
            view.ancestor(node)
        };
        if seen.contains(&node) {
            continue;
        }
        seen.push(node);
        if let Some(position) = view.notes(node).origin {
            return Some(lowered.nodes[position as usize].0);
        }
        // An operator that has only moved stands for its former self.
        let matched = view.made_from(node).iter().copied().take(MOST_SOURCES);
        let op = |node: Id| view.op(node).map(|(op, _)| op);
        let former = matched.clone().find(|&own| op(own) == op(node));
        pending.extend(matched.rev().chain(former));
    };
    std::iter::from_fn(next).take(MOST_SOURCES)
}
