//! Which parts of a block a later round searches again: those near what the last round changed.

use std::hash::BuildHasher;

use egg::Id;
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::egraph::{Lowered, View};

/// How many operators before and after a change are searched again.
const NEAR: usize = 2;

/// The nodes that earlier rounds searched, each by a hash of its surroundings.
#[derive(Default)]
pub struct Searched(FxHashSet<u64>);

impl Searched {
    /// Tells saturation to skip the matches that lie wholly among nodes which it has met before.
    pub fn skip_known(&mut self, lowered: &mut Lowered) {
        let view = View(&lowered.egraph);
        let mut changed = Vec::new();
        for (node, id) in &lowered.nodes {
            let (class, fact) = (&view.0[*id], view.fact(*id));
            let known = (fact.ty.without_fresh_symbols(), class.parents().len());
            if self.0.insert(FxBuildHasher.hash_one((
                &node.op,
                &node.operands,
                &node.results,
                known,
            ))) {
                changed.push(*id);
            }
        }
        if changed.len() == lowered.nodes.len() {
            return;
        }
        let before = near(view, &changed, |node| view.list(node).to_vec());
        let after = near(view, &changed, |node| view.readers(node).collect());
        for node in before.into_iter().chain(after) {
            view.notes(node).touched.set(1);
        }
        lowered.egraph.analysis.clock = 1;
        lowered
            .egraph
            .classes_mut()
            .for_each(|class| class.data.searched = 1);
    }
}

/// The nodes that up to [`NEAR`] operators in one direction lead to.
fn near(view: View, start: &[Id], next: impl Fn(Id) -> Vec<Id>) -> FxHashSet<Id> {
    let (mut found, mut level) = (FxHashSet::default(), start.to_vec());
    for _ in 0..=NEAR {
        let mut further = Vec::new();
        while let Some(node) = level.pop() {
            if found.insert(node) {
                for neighbour in next(node) {
                    // Lists and results are no operators, and so add no distance.
                    let is_operator = view.op(neighbour).is_some();
                    if is_operator {
                        &mut further
                    } else {
                        &mut level
                    }
                    .push(neighbour);
                }
            }
        }
        level = further;
    }
    found
}
